"""Keeps every switch's rules equal to the blocks that are live."""

import logging
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from flids_core.messages.blocks import Block, BlockState
from flids_core.messages.bypasses import Bypass
from flids_core.messages.operating import Network
from flids_core.site.settings import Address, Settings
from ryu_apps.blocking.live_blocks import LiveBlocks
from ryu_apps.openflow import flows, pipeline
from ryu_apps.openflow.bypasses import BypassFlows

log = logging.getLogger("flids")
MOST_OWED = 1000
Send = Callable[[flows.Message], object]
FlowSets = dict[Any, list[flows.Message]]
"""Flows that come and go together under one cookie, by what they are for."""
SHORTEST_COUNT = 0.5
"""Open vSwitch updates its counters about this often, so a shorter span would inflate a rate."""
QUIET_CHECKS_A_SECOND = 250
"""Shared among the switches that hold no block, so that a large site does not fill the core."""


class Switches:
    """``on_answer`` hears of each block that a switch confirms or refuses."""

    def __init__(
        self, settings: Settings, live: LiveBlocks, on_answer: Callable[[Block], None]
    ) -> None:
        self.dropped = dict.fromkeys(settings.edges, 0)
        """Packets, since the controller started."""
        self.counted: dict[str, float] = {}
        """When each switch's meters were last read."""
        self._settings, self._live, self._on_answer = settings, live, on_answer
        self._connected: dict[str, Send] = {}
        self._asked: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=MOST_OWED))
        """When each list of flows that a switch still owes was asked for."""
        self._waited: dict[str, float] = {}
        self._quiet_until: dict[str, float] = {}
        self._pipelines: dict[str, list[flows.Message]] = {}
        self._bypasses = BypassFlows()
        self._exemptions: FlowSets = {}
        self._essentials: dict[str, FlowSets] = {edge: {} for edge in settings.edges}
        self._ended: dict[str, dict[int, Block]] = {edge: {} for edge in settings.edges}
        """Until their rules are gone and their meters have been read once more."""
        self._gone: set[int] = set()
        """Those of them that a switch no longer lists."""
        lifts = [block for block in live.stored_lifts() if block.edge in settings.edges]
        for block in lifts:
            self._ended[block.edge][block.id] = block
        self._counters = {b.id: b.dropped_packets or 0 for b in (*live, *lifts)}

    def is_connected(self, edge: str) -> bool:
        return edge in self._connected

    def unconfirmed_lifts(self, edge: str) -> list[int]:
        return [block.id for block in self._ended[edge].values() if block.lift_unconfirmed]

    def connect(self, edge: str, send: Send, now: float) -> None:
        self._connected[edge] = send
        self._asked[edge].clear()
        self._mend_pipeline(edge, Counter())
        for block in self._live.at(edge):
            # The switch may hold another rule under this number, which a crash kept from the store.
            if block.state == "pending":
                self.send(edge, [*flows.unblock_rule(block.id), *self._rule(block, now)])
        self.check(edge)
        self.send(edge, [flows.list_ports()])

    def disconnect(self, edge: str, send: Send) -> None:
        if self._connected.get(edge) == send:
            del self._connected[edge]

    def renew(self, edge: str, *, is_another_switch: bool) -> None:
        """The edge's settings have changed. The next check mends its switch's flows."""
        self._pipelines.pop(edge, None)
        self._quiet_until.pop(edge, None)
        if is_another_switch:
            self._connected.pop(edge, None)
        self.send(edge, [flows.list_ports()])

    def allow(self, networks: Iterable[Network]) -> None:
        old = self._exemptions
        new = self._exemptions = {one: old.get(one) or pipeline.exemption(one) for one in networks}
        changes = _changes(old, new)
        for edge in self._connected:
            self.send(edge, changes)

    def spare(self, edge: str, senders: Iterable[tuple[int, Address | None]]) -> None:
        """Keep the ARP, NDP and DHCP of these ports and addresses out of the automatic blocks."""
        old = self._essentials[edge]
        self._essentials[edge] = {one: old.get(one) or pipeline.essentials(*one) for one in senders}
        self.send(edge, _changes(old, self._essentials[edge]))

    def bypass(self, edge: str, asked: Iterable[Bypass], now: float) -> None:
        self.send(edge, self._bypasses.changes(self._settings.edges[edge], asked, now))

    def check(self, edge: str) -> None:
        """Meters come first, so that a lost one is known before its rule is put back."""
        if edge in self._connected:
            self._asked[edge].append(time.monotonic())
        self.send(edge, [flows.list_meters(), flows.list_flows()])

    def check_if_due(self, edge: str, now: float) -> None:
        if self._live.count(edge) or self._ended[edge] or now >= self._quiet_until.get(edge, 0):
            self._quiet_until[edge] = now + len(self._connected) / QUIET_CHECKS_A_SECOND
            self.check(edge)

    def lag(self, edge: str) -> float:
        """How long the switch's answers wait, behind whatever else it sends the controller.

        Checks measure that, so the next one is not put off.
        """
        self._quiet_until.pop(edge, None)
        owed = time.monotonic() - self._asked[edge][0] if self._asked[edge] else 0
        return max(owed, self._waited.get(edge, 0))

    def install(self, block: Block, now: float) -> None:
        is_first_waiting = all(b.state != "pending" for b in reversed(self._live.at(block.edge)))
        self._live.keep(block)
        self.send(block.edge, self._rule(block, now))
        if is_first_waiting:
            self.check(block.edge)
        log.warning(
            "block %d on %s: %s %s for %.0f s",
            *(block.id, block.edge, block.action, block.match, block.expires - now),
        )

    def end(self, block: Block, state: BlockState) -> Block:
        is_lift = state == "lifted"
        is_first_waiting = is_lift and not any(
            other.lift_unconfirmed for other in reversed(self._ended[block.edge].values())
        )
        block = self._keep_ended(block, state=state, lift_unconfirmed=is_lift)
        self.send(block.edge, flows.unblock_rule(block.id))
        if is_first_waiting:
            self.check(block.edge)
        elif not is_lift and block.confirmed is None and not self.is_connected(block.edge):
            self._forget(block)
        log.info("block %d %s", block.id, state)
        return block

    def on_flows(self, edge: str, cookies: Iterable[int], now: float) -> None:
        """Compare a switch's own list of flids's flows with what it should hold, and mend it."""
        if self._asked[edge]:
            self._waited[edge] = time.monotonic() - self._asked[edge].popleft()
        lacking = {flows.Cookie.BLOCK | block.id: block for block in self._live.at(edge)}
        others: Counter[int] = Counter()
        for cookie in cookies:
            if block := lacking.pop(cookie, None):
                self._confirm(block, now)
            else:
                others[cookie] += 1
        for block in list(self._ended[edge].values()):
            if flows.Cookie.BLOCK | block.id not in others:
                self._gone.add(block.id)
                if block.lift_unconfirmed:
                    self._keep_ended(block, lift_unconfirmed=False)
        self._mend_pipeline(edge, others)
        for block in lacking.values():
            if block.expires - now > 1:
                self.send(edge, self._rule(block, now))

    def on_meters(self, edge: str, meters: Mapping[int, flows.Meter], now: float) -> None:
        for block in (*self._live.at(edge), *self._ended[edge].values()):
            meter = meters.get(flows.meter_id(block.id))
            if block.confirmed is not None or (meter and not block.live):
                self._count(block, meter, now)
            if block.id in self._gone:
                self._forget(block)
        self.counted[edge] = now

    def on_refusal(self, edge: str, cookie: int) -> None:
        """The switch would not take a rule."""
        block = self._live.get(flows.block_id(cookie))
        if block and block.edge == edge:
            self._on_answer(self.end(block, "failed"))

    def tick(self, now: float) -> None:
        for block in self._live:
            if block.expires <= now:
                self.end(block, "expired")
        for edge in self._ended.keys() - self._connected.keys():
            for block in list(self._ended[edge].values()):
                if block.lift_unconfirmed and block.expires <= now:  # The rule has timed out.
                    self._keep_ended(block, lift_unconfirmed=False)

    def _confirm(self, block: Block, now: float) -> None:
        if block.state == "pending":
            block = self._live.keep(block.model_copy(update={"state": "active", "confirmed": now}))
            self._on_answer(block)

    def _count(self, block: Block, meter: flows.Meter | None, now: float) -> None:
        """A switch that lacks the meter has dropped an unknown number, so the count is given up."""
        counter = 0 if meter is None else meter.reached if block.action == "drop" else meter.excess
        last, self._counters[block.id] = self._counters.get(block.id, 0), counter
        is_known = meter is not None and block.dropped_packets is not None and counter >= last
        changes: dict[str, object] = {}
        if (count := counter if is_known else None) != block.dropped_packets:
            changes["dropped_packets"] = count
        if counter > last:
            self.dropped[block.edge] += counter - last
            changes["last_drop"] = now
            seconds = now - self.counted.get(block.edge, block.created)
            self._live.on_drops(block, (counter - last) / max(seconds, SHORTEST_COUNT), now)
        if changes and block.live:
            self._live.recount(block.model_copy(update=changes))
        elif changes:
            self._keep_ended(block, **changes)

    def _keep_ended(self, block: Block, **changes: object) -> Block:
        block = self._ended[block.edge][block.id] = block.model_copy(update=changes)
        return self._live.keep(block)

    def _forget(self, block: Block) -> None:
        self.send(block.edge, [flows.delete_meter(block.id)])
        del self._ended[block.edge][block.id]
        self._gone.discard(block.id)
        self._counters.pop(block.id, None)

    def _mend_pipeline(self, edge: str, held: Counter[int]) -> None:
        """``held`` counts the switch's flows by cookie, but for the live blocks."""
        settings = self._settings.edges[edge]
        if edge not in self._pipelines:
            self._pipelines[edge] = pipeline.pipeline(settings)
        own = self._pipelines[edge]
        if held.pop(own[0].cookie, 0) < len(own):
            self.send(edge, [*own, pipeline.default_forwarding(settings)])
        for exemption in (*self._exemptions.values(), *self._essentials[edge].values()):
            if held.pop(exemption[0].cookie, 0) < len(exemption):
                self.send(edge, exemption)
        for cookie in held:
            stray = flows.block_id(cookie)
            self.send(edge, flows.unblock_rule(stray) if stray else [flows.delete(cookie)])

    def _rule(self, block: Block, now: float) -> list[flows.Message]:
        """A meter that is counting is left as it is."""
        is_counting = block.state == "active" and block.dropped_packets is not None
        limit = block.limit or self._settings.blocks.limit_packets_per_second
        meter = [] if is_counting else flows.block_meter(block, limit)
        return [*meter, *flows.block_rule(block, now)]

    def send(self, edge: str, messages: Iterable[flows.Message]) -> None:
        if send := self._connected.get(edge):
            for message in messages:
                send(message)


def _changes(old: FlowSets, new: FlowSets) -> list[flows.Message]:
    added = [flow for one in new.keys() - old.keys() for flow in new[one]]
    return added + [flows.delete(old[one][0].cookie) for one in old.keys() - new.keys()]
