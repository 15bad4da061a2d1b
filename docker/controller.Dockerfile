# The controller and the operating commands, without TensorFlow.
FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates make python3-venv \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /opt/flids
COPY . .
RUN UV_NO_CACHE=1 PIP_NO_CACHE_DIR=1 make controller-venv
ENV PATH=/opt/flids/.venv-controller/bin:$PATH FLIDS_HOME=/var/lib/flids
CMD ["ryu-manager", "ryu_apps.fl_ids"]
