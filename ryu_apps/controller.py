"""The controller's state, apart from the framework and the network."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from flids_core.errors import FlidsError
from flids_core.messages.blocks import HandledAlert
from flids_core.messages.operating import Action
from flids_core.messages.reports import EdgeReport, Health
from flids_core.problems import ProblemLog
from flids_core.site.bundles import ControllerBundle
from flids_core.site.credentials import fingerprint
from flids_core.site.keys import PublicKeys
from flids_core.site.settings import SwitchDescription
from ryu_apps.alert_log import AlertLog
from ryu_apps.api.sign_in import SignIn
from ryu_apps.blocking.enforcer import Enforcer
from ryu_apps.blocking.policy import SitePolicy
from ryu_apps.blocking.table_misses import TableMisses
from ryu_apps.counters import Counters
from ryu_apps.descriptions import Descriptions
from ryu_apps.notifier import Notifier
from ryu_apps.openflow.outbox import let_messages_out
from ryu_apps.openflow.ports import Wiring, copy_port_fault
from ryu_apps.receivers import receivers
from ryu_apps.rounds import Rounds
from ryu_apps.store import Store
from ryu_apps.trends import TrendLog

log = logging.getLogger("flids")
CHECK_SECONDS = 0.5
CLOCK_SAVE_SECONDS = 5
"""After a reboot with the system's clock set back, time goes on from the last save."""
MOST_UNSAVED = 10_000


class Controller:
    """A site's blocks, rounds, store and edges' health. Reports and ticks move it on."""

    def __init__(self, bundle: ControllerBundle) -> None:
        self.bundle = bundle
        self.settings = bundle.settings()
        self.store = Store(bundle.store_file, self.settings.controller.alerts_kept)
        self.clock = self.store.clock
        self._descriptions = Descriptions(self.settings, self.store)
        self.on_new_switch: Callable[[], None] = lambda: None
        """Told when an edge has described its switch anew."""
        self.sign_in = SignIn(bundle.token(), self.store)
        self._alert_log = AlertLog(bundle.alert_log_file, self.settings.controller)
        self.counters = Counters(self.store)
        on_loss = partial(self.counters.add, "lost_notifications")
        self.notifier = Notifier(receivers(self.settings.notifications), self.store, on_loss)
        policy = SitePolicy(self.settings.blocks, bundle.folder, self.on_problem)
        self.enforcer = Enforcer(self.settings, self.store, policy, self._on_attack)
        self.table_misses = TableMisses(self.enforcer)
        self.rounds = Rounds(bundle.keys(PublicKeys), self.settings.rounds, self.store)
        self.trends = TrendLog(self.store)
        self.health: dict[str, tuple[float, Health]] = {}
        """When each edge last reported, and what."""
        self.last_missed: dict[str, float] = {}
        """When each edge last reported that it had missed packets."""
        self.wiring = Wiring(self.settings)
        self.openflow_port = self.settings.controller.openflow_port
        """The site's, unless a flag of the framework gives another."""
        self._copy_port_faults: dict[str, str | None] = {}
        self._unsaved_actions: deque[Action] = deque(maxlen=MOST_UNSAVED)
        self._problems = ProblemLog("%s Blocking goes on, and flids keeps trying.")
        self._edges = self._descriptions.edge_of
        self._last_check = self._clock_saved = 0.0
        self._members: dict[str, str] = {}
        """Edges, by the fingerprints of their certificates."""
        self._read_members(0)
        self._count_drops()

    def edge_of(self, datapath_id: int) -> str | None:
        return self._edges.get(datapath_id)

    def edge_shown_by(self, certificate: bytes) -> str | None:
        return self._members.get(fingerprint(certificate))

    def on_report(self, edge: str, report: EdgeReport, now: float) -> None:
        """Every alert is acted on before any is stored. If that fails, the edge sends it again."""
        self.trends.on_health(self.health[edge][1] if edge in self.health else None, report.health)
        if edge not in self.health:
            log.info("%s is reporting", edge)
        elif missed := max(0, report.health.missed_packets - self.health[edge][1].missed_packets):
            log.warning("%s cannot keep up: it missed %d packets", edge, missed)
            self.last_missed[edge] = now
        self.health[edge] = now, report.health
        for name in ("packets", "missed_packets", "lost_alerts"):
            self.counters.follow(getattr(report.health, name), name, edge)
        self._attempt(lambda _: self._describe(edge, report.switch), now)
        if report.bindings is not None:
            self.enforcer.on_bindings(edge, report.bindings)
        for alert in report.alerts:
            self.enforcer.on_alert(edge, alert, report.sent - alert.last_seen, now)
        self.enforcer.switches.bypass(edge, report.bypasses, now)
        if report.alerts:
            let_messages_out()
            self._attempt(self._flush_log, now)
            self._attempt(self._save_notifications, now)
            self.enforcer.save()

    def on_ports(self, edge: str, described: Sequence[Any]) -> None:
        self.wiring.describe(self.settings.edges[edge].datapath_id, described)
        fault = copy_port_fault(self.settings.edges[edge].copy_port, described)
        if fault != self._copy_port_faults.get(edge):
            log.warning("%s: %s", edge, fault or "its copy port is back")
        self._copy_port_faults[edge] = fault

    def copy_fault(self, edge: str) -> str | None:
        """Why no copies reach an edge, by the last word of its switch, or else its own."""
        if self.enforcer.switches.is_connected(edge) and self._copy_port_faults.get(edge):
            return self._copy_port_faults[edge]
        if edge in self.health and not self.health[edge][1].listening:
            return "the interface on which it gets its copies is down or gone"
        return None

    def on_action(self, action: Action) -> None:
        """It has taken effect. If the store fails, that is a problem, and each tick tries again."""
        self._unsaved_actions.append(action)
        self._attempt(self._save_actions, self.clock.now())

    def tick(self, now: float) -> None:
        duties = [self.rounds.tick, self.table_misses.tick]
        if now - self._last_check >= CHECK_SECONDS:
            self._last_check = now
            duties += [self.enforcer.tick, self._read_members, self._save_actions, self._flush_log]
            duties += [self._sample_trends, self._save_notifications]
        if now - self._clock_saved >= CLOCK_SAVE_SECONDS:
            self._clock_saved = now
            duties += [self._save_clock, self.save_counters]
        for duty in duties:
            self._attempt(duty, now)

    def save_counters(self, now: float) -> None:
        """Also before each scrape, so that not even a crash takes back what Prometheus has seen."""
        self._count_drops()
        self._attempt(self._save_counts, now)

    def on_problem(self, error: FlidsError, now: float) -> None:
        self._problems.add(str(error), now)

    def problems(self, now: float) -> list[str]:
        """What has gone wrong lately, in words for the operator."""
        full = [
            f"The switch of {edge} is at its limit of rules, so new attacks there are not blocked."
            for edge in self.settings.edges
            if self.enforcer.planner.is_full(edge)
        ]
        blind = [
            f"{edge} detects nothing, as {fault}."
            for edge in self.settings.edges
            if (fault := self.copy_fault(edge))
        ]
        return [*self._problems.current(now), *full, *blind, *self.notifier.problems()]

    def _attempt(self, duty: Callable[[float], None], now: float) -> None:
        """Nothing that one duty raises may stop the others, or the loop that calls them."""
        try:
            duty(now)
        except FlidsError as error:
            self.on_problem(error, now)
        except Exception as error:
            fault = f"flids has a fault ({type(error).__name__}): see the controller's log."
            self._problems.add(fault, now, traceback_of=error)

    def _describe(self, edge: str, switch: SwitchDescription | None) -> None:
        earlier = self.settings.edges[edge].datapath_id
        if self._descriptions.update(edge, switch):
            own = self.settings.edges[edge]
            log.info("%s has switch %d, with the uplinks %s", edge, own.datapath_id, [*own.uplinks])
            self.enforcer.on_description(edge, is_another_switch=own.datapath_id != earlier)
            self.wiring.read(self.settings)
            self.on_new_switch()

    def _on_attack(self, alert: HandledAlert) -> None:
        self._alert_log.add(alert)
        self.notifier.add(alert)
        has_room = self.counters.has_room_for("attacks", alert.edge, alert.kind, alert.outcome)
        self.counters.add("attacks", alert.edge, alert.kind if has_room else "other", alert.outcome)

    def _flush_log(self, now: float) -> None:
        self._alert_log.flush()

    def _sample_trends(self, now: float) -> None:
        self.trends.tick(sum(self.enforcer.switches.dropped.values()), now)

    def _save_notifications(self, now: float) -> None:
        self.notifier.save()

    def _save_counts(self, now: float) -> None:
        self.enforcer.live.save_counts()  # Or else a restart would count their growth again.
        self.enforcer.live.save()
        self.counters.save()

    def _count_drops(self) -> None:
        for edge, dropped in self.enforcer.switches.dropped.items():
            self.counters.follow(dropped, "dropped_packets", edge)

    def _save_clock(self, now: float) -> None:
        self.store.save_clock()

    def _save_actions(self, now: float) -> None:
        self.sign_in.save()
        self._descriptions.save()
        self.enforcer.save()
        while self._unsaved_actions:
            self.store.record("action", self._unsaved_actions[0].model_dump_json())
            self._unsaved_actions.popleft()

    def _read_members(self, now: float) -> None:
        """So that a revocation takes hold without a restart."""
        known = self.bundle.members().fingerprints
        self._members = {known[name]: name for name in self.settings.edges if name in known}
