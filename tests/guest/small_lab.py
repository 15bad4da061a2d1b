"""The few hosts of the six-switch lab that the guest's tests need, and one behind a poor link."""

from mininet.topo import Topo

from flids import run_lab

PORTS = {"s1": {1: 1, 2: 2}, "s3": {8: 3, 9: 4, 17: 5}}
"""Each switch's hosts, by number, with their ports."""
DELAY_MS, LOSS_PERCENT = 20, 5


class SmallLab(Topo):
    def build(self):
        for switch, ports in PORTS.items():
            self.addSwitch(switch)
            for number, port in ports.items():
                host = self.addHost(f"h{number}", ip=f"10.0.0.{number}/8")
                self.addLink(host, switch, port2=port)
        self.addLink("s1", "s3")
        far = self.addHost("h20", ip="10.0.0.20/8")
        self.addLink(far, "s3", port2=6, bw=100, delay=f"{DELAY_MS}ms", loss=LOSS_PERCENT)


if __name__ == "__main__":
    run_lab(SmallLab())
