# Name the one service that a machine is to run: docker compose -f docker/compose.yaml up -d edge
name: flids

x-party: &party
  # The settings hold the machine's own addresses, and the copy port is one of its interfaces.
  network_mode: host
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

services:
  controller:
    <<: *party
    profiles: [controller]
    build: {context: .., dockerfile: docker/controller.Dockerfile}
    volumes:
      - type: bind
        source: ${FLIDS_HOME:-/var/lib/flids}/controller
        target: /var/lib/flids/controller
        bind: {create_host_path: false}

  edge:
    <<: *party
    profiles: [edge]
    build: {context: .., dockerfile: docker/edge.Dockerfile}
    depends_on: [restore]
    cap_add: [NET_RAW]
    command: [/var/lib/flids/edge, "${INTERFACE:-flids0}"]
    volumes:
      - type: bind
        source: ${FLIDS_HOME:-/var/lib/flids}/edges/${EDGE:-edge1}
        target: /var/lib/flids/edge
        bind: {create_host_path: false}

  # When Open vSwitch starts, an attached bridge has no flows and its copy port is down.
  restore:
    <<: *party
    profiles: [edge]
    build: {context: .., dockerfile: docker/edge.Dockerfile}
    cap_add: [NET_ADMIN]
    # ovs-appctl finds Open vSwitch by its process id.
    pid: host
    entrypoint: [flids]
    command: [restore]
    environment:
      FLIDS_HOME: ${FLIDS_HOME:-/var/lib/flids}
    volumes:
      - /run/openvswitch:/run/openvswitch
      # At the same path, because flids attach tells Open vSwitch where the certificate is.
      - type: bind
        source: ${FLIDS_HOME:-/var/lib/flids}
        target: ${FLIDS_HOME:-/var/lib/flids}
        bind: {create_host_path: false}

  lab:
    profiles: [lab]
    build: {context: .., dockerfile: docker/lab.Dockerfile}
    network_mode: none
    init: true
    privileged: true
