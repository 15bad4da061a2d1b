"""Turns alerts, and the operator's orders, into blocks."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import Literal

from flids_core.errors import FlidsError
from flids_core.messages.alerts import Alert, Match
from flids_core.messages.blocks import Block, Outcome
from flids_core.messages.exemptions import Exemption, ExemptionRequest
from flids_core.messages.operating import NewBlock
from flids_core.messages.probes import AddressProbe, SentProbe
from flids_core.messages.reports import Binding
from flids_core.messages.verdicts import Verdict
from flids_core.site.settings import Settings
from ryu_apps.blocking.attacks import Attacks, Report
from ryu_apps.blocking.bindings import BindingTable
from ryu_apps.blocking.live_blocks import LiveBlocks
from ryu_apps.blocking.overrides import Overrides
from ryu_apps.blocking.planner import BlockPlanner, Decision
from ryu_apps.blocking.policy import SitePolicy
from ryu_apps.blocking.repairs import Repairs
from ryu_apps.blocking.verdicts import VerdictBook
from ryu_apps.openflow import probes
from ryu_apps.openflow.switches import Switches
from ryu_apps.store import Store, StoreError

IDLE_LIMIT_SECONDS = 3.0


class Enforcer:
    """Rules go to the switch before they go to the store: a full disk must not open the network."""

    def __init__(
        self, settings: Settings, store: Store, policy: SitePolicy, report: Report
    ) -> None:
        self._settings, self._store, self._policy = settings, store, policy
        self.live = LiveBlocks(store, settings.edges)
        self.overrides = Overrides(settings, store)
        self.verdicts = VerdictBook(settings, store)
        self.attacks = Attacks(store, self.live, report)
        self.planner = BlockPlanner(settings, self.overrides, self.live, self.attacks.cause_of)
        self.switches = Switches(settings, self.live, self._on_answer)
        self.switches.allow(self.overrides.allowlist)
        self._repairs = Repairs(settings, self.live, self.switches)
        self._limits_asked = {b.id: 0.0 for b in self.live if b.action == "limit" and b.alert_id}
        """When an edge last asked for each automatic limit."""
        self._end_forbidden()  # The settings may have changed.

    def on_alert(self, edge: str, alert: Alert, age: float, now: float) -> None:
        is_withdrawn = alert.match.is_on_link and alert.action == "notice"
        terms = self._policy.terms(alert, self._offences(edge, alert.match, now), now)
        alert = self.attacks.identified(edge, alert.model_copy(update={"action": terms.respond}))
        if self.verdicts.pardons(edge, alert):
            decision = Decision("pardoned")
        else:
            decision = self.planner.decide(edge, alert, terms, age, now)
        outcome: Outcome = decision.outcome
        block = self._install(decision.new) if decision.new else decision.covered_by
        self._end_all(decision.replaces, "replaced")
        if block:
            self._repairs.add(block, alert)
        elif is_withdrawn:  # The owner has gone, or the new hosts were real after all.
            self._end_all(old for old in self.live.at(edge) if old.alert_id == alert.id)
        if block and block.action == "limit" and block.alert_id is not None:
            self._limits_asked[block.id] = now
        if block and block.state == "pending" and not self.switches.is_connected(block.edge):
            outcome = "unconfirmed"
        seen = self.planner.ingress(edge, alert.match)
        self.attacks.note(seen, alert, outcome, block, now - max(age, 0))

    def on_bindings(self, edge: str, bindings: Collection[Binding]) -> None:
        table = self.planner.bindings[edge] = BindingTable(self._settings.edges[edge], bindings)
        self.switches.spare(edge, table.providers)
        self._end_all(filter(self.planner.forbids, self.live.at(edge)))

    def on_description(self, edge: str, *, is_another_switch: bool) -> None:
        self.switches.renew(edge, is_another_switch=is_another_switch)
        self._end_forbidden()

    def probe(self, edge: str, asked: Iterable[AddressProbe]) -> list[SentProbe]:
        """Those that could be sent. The edge must not take the others for unanswered."""
        others = [table for name, table in self.planner.bindings.items() if name != edge]
        sent = []
        for one in asked if self.switches.is_connected(edge) else ():
            self.switches.send(edge, probes.probe(self._settings.edges[edge], one))
            owners = (mac for table in others for mac in table.hosts_with(one.address))
            sent.append(SentProbe(probe=one, owners=tuple(owners)))
        return sent

    def block(self, order: NewBlock, now: float) -> list[Block]:
        """The operator's own block. It holds in observe-only mode too."""
        edges = [self._known(order.edge)] if order.edge else list(self._settings.edges)
        match = order.match
        if match.in_port is not None and len(edges) > 1:
            raise FlidsError("A port belongs to one switch: name its edge too.")
        if self.overrides.allows(match.src_ip):
            raise FlidsError(f"{match.src_ip} is on the allowlist: see 'flids allow --remove'.")
        # A switch has room for only one rule of a given match and priority.
        twins = {
            old.edge: old for old in self.live.with_rule(match, edges) if old.action == order.action
        }
        for edge in edges:
            if self.planner.cannot_match(edge, match):
                raise FlidsError(
                    "A switch cannot match addresses inside that encapsulation:"
                    " block it at the sender's own port."
                )
            if self.planner.cuts_off_an_uplink(edge, match):
                raise FlidsError(f"That would cut off an uplink of {edge}: name an address too.")
            if self.planner.is_full(edge) and edge not in twins:
                raise FlidsError(f"The switch of {edge} is at its limit of rules: lift one first.")
        end = now + (order.seconds or self._settings.blocks.seconds)
        planned = Block(
            id=0, edge="", alert_id=None, match=match, action=order.action, created=now, expires=end
        )
        ends = {edge: max(end, twins[edge].expires) if edge in twins else end for edge in edges}
        blocks = [
            self._install(planned.model_copy(update={"edge": edge, "expires": ends[edge]}))
            for edge in edges
        ]
        self._end_all(twins.values(), "replaced")
        return blocks

    def lift(self, block: Block, now: float) -> list[Block]:
        """End a block, and let no alert at any edge put it back while its traffic goes on."""
        if block.alert_id is None:
            return self._end_all([block])
        alert = self.attacks.cause_of(block)
        seen = self.planner.ingress(block.edge, block.match)
        self.overrides.lift(seen, block.alert_id, alert.kind if alert else None, now)
        return self._end_all([block, *self.planner.same_traffic(block)])

    def restore(self, lifted: Block, now: float) -> Block:
        """Undo a lift, with a new block that ends when that one would have. ``lifted`` is dated."""
        seconds = lifted.expires - self._store.clock.date(now)
        if lifted.state != "lifted" or seconds <= 0:
            raise FlidsError(f"Block {lifted.id} was not lifted, or its time is up.")
        if self.live.with_rule(lifted.match, [lifted.edge]):
            raise FlidsError("Another block already stops that traffic.")
        if self.planner.is_full(self._known(lifted.edge)) or self.planner.forbids(lifted):
            raise FlidsError("The allowlist, an exemption, the mode or a full switch rules it out.")
        self.overrides.forget_lift(lifted.alert_id)
        fresh = Block(**vars(lifted) | {"created": now, "expires": now + seconds})
        unused = {"state": "pending", "confirmed": None, "lift_unconfirmed": False}
        uncounted = {"dropped_packets": 0, "last_drop": None}
        block = self._install(fresh.model_copy(update=unused | uncounted))
        if cause := self.attacks.cause_of(block):
            self._repairs.add(block, cause)
        return block

    def lift_pardoned(self, verdict: Verdict) -> list[Block]:
        """End every block whose alert this verdict calls benign."""

        def is_pardoned(block: Block) -> bool:
            is_near = block.alert_id == verdict.alert_id or verdict.covers(block.match)
            alert = self.attacks.cause_of(block) if is_near else None
            changes = {"match": block.match}
            return bool(alert and verdict.pardons(block.edge, alert.model_copy(update=changes)))

        return self._end_all(filter(is_pardoned, self.live))

    def allow(self, network: str) -> list[Block]:
        return self._change_allowlist(self.overrides.allow, network)

    def disallow(self, network: str) -> None:
        self._change_allowlist(self.overrides.disallow, network)

    def exempt(self, order: ExemptionRequest, now: float) -> tuple[Exemption, list[Block]]:
        if order.edge:
            self._known(order.edge)
        return self.overrides.exemptions.add(order, now), self._end_forbidden()

    def observe(self, edge: str | None, observe_only: bool, kind: str | None = None) -> list[Block]:
        """Observing ends the blocks that alerts have caused."""
        self.overrides.observe(edge and self._known(edge), observe_only, kind)
        return self._end_forbidden()

    def tick(self, now: float) -> None:
        self._lift_idle_limits(now)
        self.switches.tick(now)
        self._repairs.send()
        self.overrides.tick(now)
        self.attacks.tick(now)
        self.live.save_counts()
        self.save()

    def save(self) -> None:
        self.overrides.save()
        self.live.save()
        self.attacks.save()

    def _on_answer(self, block: Block) -> None:
        if block.state == "active" and block.alert_id is not None:
            self._end_all(self.planner.downstream(block), "replaced")
            self._repairs.send(only=block)
        self.attacks.on_answer(self.planner.ingress(block.edge, block.match), block)
        with suppress(StoreError):  # The next tick tells the operator.
            self.attacks.save()

    def _install(self, planned: Block) -> Block:
        block = planned.model_copy(update={"id": self.live.next_id()})
        self.switches.install(block, block.created)
        return block

    def _offences(self, edge: str, match: Match, now: float) -> int:
        with suppress(StoreError):  # Saving the alert fails too, and tells the operator.
            return self._store.offences(edge, match, now - self._settings.blocks.memory_seconds)
        return 0

    def _lift_idle_limits(self, now: float) -> None:
        """A limit goes once its meter shows the load back under it, and no edge asks for it.

        One that never held a packet back is lifted at its end too, and so is no offence.
        """
        for number, asked in list(self._limits_asked.items()):
            block = self.live.get(number)
            if block is None:
                del self._limits_asked[number]
            elif block.confirmed is not None and block.dropped_packets is not None:
                needed = max(asked, block.confirmed, block.last_drop or 0)
                is_idle = self.switches.counted.get(block.edge, 0) - needed > IDLE_LIMIT_SECONDS
                if is_idle or (block.expires <= now and not block.dropped_packets):
                    self._end_all([block])

    def _change_allowlist(self, change: Callable[[str], None], network: str) -> list[Block]:
        change(network)
        self.switches.allow(self.overrides.allowlist)
        return self._end_forbidden()

    def _end_forbidden(self) -> list[Block]:
        return self._end_all(filter(self.planner.forbids, self.live))

    def _end_all(
        self, blocks: Iterable[Block], state: Literal["lifted", "replaced"] = "lifted"
    ) -> list[Block]:
        return [self.switches.end(block, state) for block in list(blocks)]

    def _known(self, edge: str) -> str:
        if edge not in self._settings.edges:
            raise FlidsError(f"The site has no edge {edge}: see 'flids status'.")
        return edge
