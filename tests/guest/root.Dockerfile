# The guest's root: Debian with systemd, Open vSwitch and Docker, and flids in /opt/flids.
FROM flids-edge
RUN apt-get update \
    && apt-get install -y --no-install-recommends dbus docker-cli docker-compose docker.io \
        hping3 iputils-ping kmod systemd systemd-sysv \
    && systemctl disable containerd docker docker.socket \
    && rm /usr/sbin/policy-rc.d \
    && ln -s .venv/bin .venv/lib .venv/pyvenv.cfg /opt/flids
