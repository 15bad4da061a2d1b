# One edge. Its arguments are its folder and its interface.
# Open vSwitch is here only for its commands, which flids attach and flids restore run.
FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates make python3-venv \
        iproute2 openvswitch-switch \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /opt/flids
COPY . .
RUN UV_NO_CACHE=1 PIP_NO_CACHE_DIR=1 make venv
ENV PATH=/opt/flids/.venv/bin:$PATH
ENTRYPOINT ["flids", "edge"]
