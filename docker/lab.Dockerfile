# The lab, with Open vSwitch and Mininet. It needs --privileged to make namespaces.
# It begins as the edge's image does, so that the two share their layers.
FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates make python3-venv \
        iproute2 openvswitch-switch \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /opt/flids
COPY . .
RUN UV_NO_CACHE=1 PIP_NO_CACHE_DIR=1 make venv
ENV PATH=/opt/flids/.venv/bin:$PATH
RUN make setup && rm -rf /var/lib/apt/lists/*
CMD ["flids", "demo"]
