"""Who sends what in the demo. All of it follows from the seed."""

import itertools
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from threading import Event, Thread

from flids.lab.hosts import ANSWERING, Address, Host
from flids.lab.network import Lab
from flids.lab.recording.runs import logged_traffic
from flids.lab.traffic.background import send_from_host
from flids.lab.traffic.kinds import ATTACKS, HONEST, KINDS, TrafficKind
from flids.lab.traffic.run import TrafficRun
from flids_core.messages.alerts import Alert, Match
from flids_core.messages.attack_kinds import AttackKind

HTTP_FLOOD, ARP_SPOOFING = KINDS["http-flood"], KINDS["arp-spoofing"]
KINDS_AN_EDGE = 2
LONG_SECONDS = 5
LESSON_SHORTENING: dict[AttackKind | None, float] = {AttackKind.SLOW_HTTP: 0.5}
LESSON_SHORTENING_OTHERWISE = 0.2
"""A start of an attack teaches more than its middle, so the labelled ones are short and many."""
LOOK_ALIKE_SHORTENING = (0.15, 0.3, 1)
LANES: dict[AttackKind | None, int] = {AttackKind.SLOW_HTTP: 2}
LONG_POLL = KINDS["long-poll"]
HONEST_LANES = (HONEST, [*HONEST, KINDS["load-test"]], [LONG_POLL], [LONG_POLL], [LONG_POLL])
"""A long poll gives few windows for its time, so it has lanes of its own."""
VISITS = ("ping", "ping", "web", "lookups")
ONE_TURN_SECONDS = 0.001
LONGEST_POLL_SECONDS = 3
LATEST_BLOCK_SECONDS = 2
LONGEST_LANE_SECONDS = 600


@dataclass(frozen=True)
class Trial:
    """One unlabelled attack."""

    kind: TrafficKind
    edge: str
    attacker: Host
    victim: Host
    seed: int

    @property
    def needs_net(self) -> bool:
        """A forged claim to an address is a fact about the edge's table of addresses."""
        return self.kind is not ARP_SPOOFING

    def is_caught_by(self, alert: Alert, control: TrafficRun) -> bool:
        """An HTTP flood is blocked by the harm that it does to regular clients. A control run is
        too short to have any, so there a notice counts.
        """
        counts = alert.action != "notice" or self.kind is HTTP_FLOOD
        return counts and is_aimed_at(alert.match, alert.time, control)

    def plan(self, *, as_control: bool) -> TrafficRun:
        run = self.kind.plan(self.attacker, self.victim, self.seed)
        if as_control:
            run.source = _spare_address(self.attacker, self.seed)
        return run


class Scenario:
    """The demo's traffic: the attacks each edge trains on, honest traffic and test attacks."""

    def __init__(self, lab: Lab, seed: int) -> None:
        self._lab, self._rng = lab, random.Random(seed)
        self._hosts = {
            edge: [host for host in lab.hosts if host.switch == switch.name]
            for edge, switch in lab.edges.items()
        }
        kinds = self._rng.sample(ATTACKS, len(ATTACKS))
        self.taught: dict[str, list[TrafficKind]] = {}
        self.trials: list[Trial] = []
        for position, edge in enumerate(self._hosts):
            turned = kinds[position:] + kinds[:position]
            self.taught[edge] = turned[:KINDS_AN_EDGE]
            # Every edge meets kinds that are new to it, and every other edge a known one too.
            self._add_trials(edge, [turned[2], turned[4], turned[3 if position % 2 else 0]])
        edges = list(self._hosts)
        for edge in edges[::2]:
            self.taught[edge].append(HTTP_FLOOD)
        self._rng.shuffle(self.trials)
        for kind in (ARP_SPOOFING, HTTP_FLOOD):
            self._add_first_trial(kind, *self._rng.sample(edges[1::2], 2))
        # The long ones start first, so that the others run meanwhile.
        self.trials.sort(key=lambda trial: trial.kind.seconds[1] <= LONG_SECONDS)

    def start_lessons(self, stop: Event) -> list[Thread]:
        """Labelled attacks. Each stays on one switch, so that no other edge sees its kind."""
        return [
            _start_lane(self._lessons(kind, self._hosts[edge], self._fork()), stop)
            for edge, kinds in self.taught.items()
            for kind in kinds
            for _ in range(LANES.get(kind.attack, 1))
        ]

    def start_look_alikes(self, stop: Event) -> list[Thread]:
        """Labelled honest traffic, on top of the lab's own."""
        lanes = [self._visitors(hosts, self._fork()) for hosts in self._hosts.values()]
        for hosts in self._hosts.values():
            lanes += [self._look_alikes(kinds, hosts, self._fork()) for kinds in HONEST_LANES]
        return [_start_lane(lane, stop) for lane in lanes]

    def _add_trials(self, edge: str, kinds: list[TrafficKind]) -> None:
        others = [host for host in self._lab.hosts if host not in self._hosts[edge]]
        attackers = self._rng.sample(self._hosts[edge], len(self._hosts[edge]))
        # A sweep's block names no victim, and would stop its host's next attack before it began.
        for kind in sorted(kinds, key=lambda kind: kind.attack != AttackKind.HOST_SWEEP):
            attacker = attackers.pop(0)
            attackers += [] if kind.attack == AttackKind.HOST_SWEEP else [attacker]
            victim, seed = others.pop(self._rng.randrange(len(others))), self._rng.getrandbits(32)
            self.trials.append(Trial(kind, edge, attacker, victim, seed))

    def _add_first_trial(self, kind: TrafficKind, edge: str, victims_edge: str) -> None:
        """Between two hosts that no other trial joins, so that each block has one cause."""
        taken = {(trial.attacker, trial.victim) for trial in self.trials}
        pairs = itertools.product(self._hosts[edge], self._hosts[victims_edge])
        attacker, victim = self._rng.choice([pair for pair in pairs if pair not in taken])
        self.trials.insert(0, Trial(kind, edge, attacker, victim, self._rng.getrandbits(32)))

    def _lessons(self, kind: TrafficKind, hosts: list[Host], rng: random.Random) -> "Lane":
        while True:
            sender, target = rng.sample(hosts, 2)
            run = self._labelled(kind, sender, target, rng)
            run.source = _spare_address(sender, rng.getrandbits(32))
            run.seconds *= LESSON_SHORTENING.get(kind.attack, LESSON_SHORTENING_OTHERWISE)
            yield rng.uniform(0.5, 2.5), kind, run

    def _look_alikes(
        self, kinds: list[TrafficKind], hosts: list[Host], rng: random.Random
    ) -> "Lane":
        while True:
            kind, sender = rng.choice(kinds), rng.choice(hosts)
            target = rng.choice([host for host in self._lab.hosts if host != sender])
            run = self._labelled(kind, sender, target, rng)
            if kind is LONG_POLL:
                run.seconds = rng.uniform(2, LONGEST_POLL_SECONDS)
                run.rate = 1 / run.seconds
            else:
                run.seconds *= rng.choice(LOOK_ALIKE_SHORTENING)
            yield rng.uniform(0, 0.2), kind, run

    def _visitors(self, hosts: list[Host], rng: random.Random) -> "Lane":
        """Many clients that each ask one host one thing: variety that is no sweep."""
        while True:
            kind, target = KINDS[rng.choice(VISITS)], rng.choice(hosts)
            others = [host for host in self._lab.hosts if host != target]
            for _ in range(rng.randint(10, 40)):
                run = self._labelled(kind, rng.choice(others), target, rng)
                run.destination, run.seconds = target.address(), ONE_TURN_SECONDS
                yield rng.uniform(0, 0.4), kind, run

    def _labelled(
        self, kind: TrafficKind, sender: Host, target: Host, rng: random.Random
    ) -> TrafficRun:
        run = kind.plan(sender, target, rng.getrandbits(32), schedule=self._lab.schedule)
        run.source, run.destination = _some_address(sender, rng), _some_address(target, rng)
        return run

    def _fork(self) -> random.Random:
        return random.Random(self._rng.getrandbits(64))


Lane = Iterator[tuple[float, TrafficKind, TrafficRun]]
"""Runs of traffic, one after another, each after a pause."""


def start(kind: TrafficKind, run: TrafficRun) -> Thread:
    def send() -> None:
        with logged_traffic(kind, run):
            send_from_host(kind, run)

    thread = Thread(target=send, daemon=True)
    thread.start()
    return thread


def is_aimed_at(match: Match, when: float, run: TrafficRun) -> bool:
    """Whether a match names this attack's sender, target and service, and came while it ran."""
    if run.started is None or not run.started <= when <= (run.ended or when) + LATEST_BLOCK_SECONDS:
        return False
    if match.family == "arp_claim":
        is_sender = match.src_mac == run.sender.mac or match.src_ip == run.source
        return is_sender and match.dest_ip == run.destination and not run.services
    return (
        match.src_ip == run.source
        and (
            match.dest_ip is None
            or match.dest_ip == run.destination
            or match.dest_ip in run.target.pool()
        )
        and any(
            match.ip_proto in (None, proto) and match.dest_port in (None, port)
            for proto, port in run.services.copy()
        )
    )


def _some_address(host: Host, rng: random.Random) -> Address:
    """Mostly from the host's pool, so that a few hosts make many talkers."""
    return host.address() if rng.random() < 0.3 else host.pool()[rng.randrange(1, ANSWERING // 2)]


def _spare_address(host: Host, number: int) -> Address:
    """For an attack that nothing stops. An edge would hold it against its source later."""
    return host.pool()[ANSWERING // 2 + number % (ANSWERING // 2)]


def _start_lane(lane: Lane, stop: Event) -> Thread:
    def send_all() -> None:
        end = time.monotonic() + LONGEST_LANE_SECONDS
        for pause, kind, run in lane:
            if stop.wait(pause) or time.monotonic() > end:
                return
            send_from_host(kind, run)

    thread = Thread(target=send_all, daemon=True)
    thread.start()
    return thread
