"""A controller with no network: switches that only keep a list of flows, and a clock to wind."""

import itertools
import time
from functools import cached_property
from types import SimpleNamespace

from flids_core.messages.alerts import Alert, Match
from flids_core.messages.reports import Binding, EdgeReport, Health
from ryu_apps.api.operator import operator_api
from ryu_apps.controller import Controller
from ryu_apps.framework import ofp, parser
from ryu_apps.openflow import flows

TOKEN = "a-token-for-the-tests"
FLOOD = {"in_port": 1, "src_ip": "10.0.0.1", "dest_ip": "10.0.0.9", "ip_proto": 6, "dest_port": 80}
FROM_EDGE1 = 1001


def alert(
    number=1, now=0, kind="syn_flood", action="drop", evidence="900 SYNs", usual=0, **changes
):
    return Alert(
        id=f"{number:016x}",
        time=now,
        last_seen=now,
        kind=kind,
        match=Match(**FLOOD | changes),
        action=action,
        usual_rate=usual,
        score=1,
        evidence=evidence,
    )


class Switch:
    """As in OpenFlow, a new flow takes the place of one with the same match and priority."""

    def __init__(self):
        self.flows, self.changes = {}, 0
        self.meters = {}

    def __call__(self, message):
        if isinstance(message, parser.OFPMeterMod):
            self.meters[message.meter_id] = flows.Meter(0, 0)
            if message.command == ofp.OFPMC_DELETE:
                del self.meters[message.meter_id]
        if not isinstance(message, parser.OFPFlowMod):
            return
        self.changes += 1
        if message.command == ofp.OFPFC_DELETE:
            self.flows = {k: f for k, f in self.flows.items() if f.cookie != message.cookie}
        else:
            key = message.table_id, message.priority, str(message.match)
            self.flows[key] = SimpleNamespace(cookie=message.cookie, sent=message)

    def drop(self, block, packets):
        meter = flows.meter_id(block)
        self.meters[meter] = flows.Meter(*(count + packets for count in self.meters[meter]))

    @property
    def listed(self):
        return [flow for flow in self.flows.values() if flows.is_listed(flow.cookie)]

    @property
    def blocks(self):
        return {n: flow for flow in self.listed if (n := flows.block_id(flow.cookie))}

    @property
    def exempt(self):
        rules = (f.sent for f in self.listed if f.sent.priority == flows.PRIORITY["allow"])
        return {rule.match["ipv4_src"] for rule in rules if "ipv4_src" in rule.match}


class Bench:
    def __init__(self, site):
        self.site, self.now = site, time.time()
        site.controller.token_file.write_text(TOKEN)
        self.switches = {name: Switch() for name in site.controller.settings().edges}
        self.restart()

    def restart(self):
        self.controller = Controller(self.site.controller)
        self.enforcer = self.controller.enforcer
        vars(self).pop("api", None)
        for name, switch in self.switches.items():
            self.enforcer.switches.connect(name, switch, self.now)

    @cached_property
    def api(self):
        """Making it takes longer than most tests."""
        client = operator_api(self.controller).test_client()
        client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {TOKEN}"
        return client

    def unplug(self, edge):
        self.enforcer.switches.disconnect(edge, self.switches[edge])

    def report(self, number=1, edge="edge1", age=0, **changes):
        """Returns what became of the alert."""
        sent = alert(number, self.now - age, **changes)
        report = EdgeReport(sent=self.now, health=Health(), alerts=[sent])
        self.controller.on_report(edge, report, self.now)
        stored = self.enforcer.attacks.identified(edge, sent)
        return self.controller.store.alert(stored.id, edge).outcome

    def bind(self, edge, *bindings):
        """Each is an address, its port, and any roles."""
        known = [Binding(address=one, in_port=port, roles=roles) for one, port, *roles in bindings]
        report = EdgeReport(sent=self.now, health=Health(), bindings=known)
        self.controller.on_report(edge, report, self.now)

    def wait(self, seconds=0.5):
        """Then the controller ticks, and each connected switch lists its flows."""
        self.now += seconds
        self.controller.tick(self.now)
        for name, switch in self.switches.items():
            if self.enforcer.switches.is_connected(name):
                self.enforcer.switches.on_meters(name, dict(switch.meters), self.now)
                self.enforcer.switches.on_flows(name, [f.cookie for f in switch.listed], self.now)

    @property
    def rules(self):
        """The blocks that the switches hold."""
        return sorted(itertools.chain(*(switch.blocks for switch in self.switches.values())))

    def block(self, number):
        return self.enforcer.live.find(number)
