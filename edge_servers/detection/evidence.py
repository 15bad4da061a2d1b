"""What a window that the net called an attack shows: the kind, the match, and the words for it."""

from collections.abc import Callable
from ipaddress import IPv6Address
from typing import Any, NamedTuple

from edge_servers.capture import packet as p
from edge_servers.detection.counts import COLUMN, COUNTED, OTHER_PROTOCOLS, PAIR, SOURCE, TARGET
from edge_servers.detection.features import Floats
from edge_servers.detection.subnets import subnet_of
from edge_servers.kernels import Record
from flids_core.messages.alerts import NEIGHBOUR_DISCOVERY, Match
from flids_core.messages.attack_kinds import AttackKind
from flids_core.messages.encapsulations import BY_CODE, ENCAPSULATIONS, TUNNELS

# A field narrows a match when this share of recent events, less all the others, has one value.
_LEAD = 0.5
_PROOF = 0.8
_LARGEST_PROBE = 256
_FLOOD_PACKETS, _SMALLEST_LOAD = 500, 16
_SLOWER, _FEWEST_EVENTS, _INSTANT = 8, 10, 0.008
_FLAG_NAMES = {p.SYN: "SYN", p.ACK: "ACK", p.FIN: "FIN", p.RST: "RST", p.PSH: "PSH", p.URG: "URG"}
_DISCOVERY: dict[int | None, str] = {kind: name for name, kind in NEIGHBOUR_DISCOVERY.items()}
_PROTOCOL_NAMES = {p.TCP: "TCP", p.UDP: "UDP", p.ICMP: "ICMP", p.ICMP6: "ICMPv6", p.ARP: "ARP"}


def _summed(steps: Floats) -> dict[str, float]:
    return dict(zip(COUNTED, steps[:, : len(COUNTED)].sum(axis=0).tolist(), strict=True))


def _duration(seconds: float) -> str:
    return f"{seconds:,.1f} s" if seconds >= 1 else f"{max(seconds * 1000, 1):.0f} ms"


def _onset(steps: Floats) -> int:
    """The first step of the attack. Far slower ones before it hold other traffic, or silence."""
    events, seconds = (steps[:, COLUMN[name]].tolist() for name in ("events", "seconds"))
    first = len(steps) - 1
    while first > 0:
        pace = sum(events[first:]) / max(sum(seconds[first:]), _INSTANT)
        is_slower = events[first - 1] * _SLOWER < pace * seconds[first - 1]
        if is_slower and sum(events[first:]) >= _FEWEST_EVENTS:
            break
        first -= 1
    return first


class Evidence:
    """A talker's counts, summed over the steps of a window in which it kept its latest pace."""

    def __init__(self, talker: Record, counts: Floats) -> None:
        self._talker = talker
        self.whole_window = _summed(counts)
        self.steps = counts[_onset(counts) :]
        self._totals = _summed(self.steps)
        self.view, self.proto = int(talker["view"]), int(talker["proto"])
        self.encapsulation = BY_CODE.get(int(talker["encapsulation"]))
        self.tunnel = list(TUNNELS)[talker["tunnel"] - 1] if talker["is_inner"] else None
        self.is_subnet = bool(talker["is_subnet"])
        self.subnet = subnet_of(talker) if self.is_subnet or self.view == SOURCE else None
        """Where most of it goes, if it goes to many hosts that are close together."""
        self.kind = next(kind for kind in KINDS if kind.fits(self))
        self.variant = next((kind for kind in VARIANTS if kind.fits(self)), self.kind)
        """What an alert calls it. The proofs go by ``kind``."""

    def __getitem__(self, name: str) -> float:
        return self._totals[name]

    def level(self, name: str) -> float:
        """What the site's tables held when the window ended."""
        return float(self.steps[-1, COLUMN[name]])

    def share(self, part: str, whole: str = "opened") -> float:
        return self[part] / max(self[whole], 1)

    def usual(self, field: str, lead: float = _LEAD) -> int | None:
        """The port or flags that nearly all the recent events have, if any."""
        is_usual = self._talker[f"{field}_lead"] >= lead * self._talker["votes"]
        return int(self._talker[field]) if is_usual else None

    @property
    def is_proven(self) -> bool:
        """Whether the source completed handshakes, which a forger cannot."""
        return self.view != TARGET and self.share("proven", "events") >= _PROOF

    @property
    def ends(self) -> tuple[p.Address, p.Address]:
        """Its source and destination, or for many hosts one of them."""
        talker = self._talker
        return p.ip(talker["src_hi"], talker["src_lo"]), p.ip(talker["dst_hi"], talker["dst_lo"])

    def match(self, is_uplink: bool = False) -> Match:
        """A sweep's names its subnet only on an uplink, where the source may be anyone's."""
        talker = self._talker
        ends = dict(zip(("src_ip", "dest_ip"), self.ends, strict=True))
        fields: dict[str, Any] = {"in_port": int(talker["in_port"]) or None, **ends}
        if any(address.version == 6 for address in ends.values()):
            fields["family"] = "ipv6"
            fields |= {k: IPv6Address(f"::ffff:{v}") for k, v in ends.items() if v.version == 4}
        fields |= {"family": "arp"} if self.proto == p.ARP else {"ip_proto": self.proto}
        if self.proto == p.ICMP6 and fields.get("family") == "ipv6":
            fields["family"] = _DISCOVERY.get(self.usual("flags", lead=0), "ipv6")
        if self.proto == OTHER_PROTOCOLS:
            fields["ip_proto"] = self.usual("dst_port")
        if self.view != PAIR:
            del fields["dest_ip" if self.view == SOURCE else "src_ip"]
        is_mixed = self.subnet and (self.subnet.version == 4) == (fields.get("family") == "ipv6")
        if self.subnet and not is_mixed and (is_uplink or self.variant.group == "flood"):
            fields |= {"dest_ip": None, "dest_network": self.subnet}
        # A switch sees no ports in fragments.
        if self.proto in (p.TCP, p.UDP) and self.share("fragments", "stateless") < 0.1:
            fields |= self.kind.narrow(self)
        return Match(**fields, encapsulation=self.encapsulation, tunnel=self.tunnel)

    def __str__(self) -> str:
        sources = self["distinct"] or self.whole_window["distinct"]
        words = self.variant.words.format(
            **{name: f"{value:,.0f}" for name, value in self._totals.items()},
            packets=f"{self['stateless']:,.0f} {self._packet_name()}",
            size=f"{self.share('stateless_bytes', 'stateless'):,.0f}",
            sources=f" from {sources:,.0f} sources" if self.view == TARGET else "",
            answers=f"{max(self['replies'], self['answered']):,.0f}",
            wait=f"{self.share('held', 'slow'):.1f}",
            span=_duration(self["seconds"]),
            answer_time=_duration(self.share("waited", "requests")),
            harm=", and other clients were kept waiting" if self.level("harm") else "",
        )
        if self.is_subnet:
            words += f", spread over {self.subnet}"
        if self.tunnel:
            return f"{words}; inside a {TUNNELS[self.tunnel]} tunnel, which is left alone"
        if self.encapsulation is None:
            return words
        outer = ENCAPSULATIONS[self.encapsulation].words
        return f"{words}; a switch cannot match addresses inside {outer}"

    def _packet_name(self) -> str:
        if self.proto == p.TCP and (flags := self.usual("flags")) is not None:
            names = "-".join(name for flag, name in _FLAG_NAMES.items() if flags & flag)
            return f"{names}s" if names else "TCP packets without flags"
        return f"{_PROTOCOL_NAMES.get(self.proto, 'IP')} packets"


def _to_service(seen: Evidence) -> dict[str, int | None]:
    return {"dest_port": seen.usual("dst_port", lead=0)}


def _by_flags(seen: Evidence) -> dict[str, int | None]:
    return {"tcp_flags": seen.usual("flags")} if seen.proto == p.TCP else {}


def _by_port(seen: Evidence) -> dict[str, int | None]:
    if (port := seen.usual("dst_port")) is not None:
        return {"dest_port": port, **_by_flags(seen)}
    return {"src_port": seen.usual("src_port"), **_by_flags(seen)}


def _by_reflector(seen: Evidence) -> dict[str, int | None]:
    return {**_by_port(seen), "src_port": seen.usual("src_port")}


def _is_slow(seen: Evidence) -> bool:
    return seen.view == PAIR and seen["slow"] >= min(8, seen["events"] / 4)


def _is_guessing(seen: Evidence) -> bool:
    logs_in = min(seen.share("to_login"), seen.share("served")) >= 0.5
    is_refused = seen["denied"] + seen["delayed"] >= seen["events"] / 5 or seen["guessed"] > 0
    return seen.view == PAIR and (is_refused or logs_in)


def _is_http_flood(seen: Evidence) -> bool:
    """Whole requests, of which the server answers some."""
    is_whole = seen["slow"] - seen["stalled"] < seen["requests"] / 8
    is_answered = seen.whole_window["exchanges"] > 0 or seen["waited"] > 0
    is_asking = seen["requests"] >= max(seen["events"] / 4, 1)
    return seen.proto == p.TCP and is_asking and is_whole and is_answered


def _is_dns_flood(seen: Evidence) -> bool:
    return seen.proto == p.UDP and seen.share("requests", "stateless") >= 0.5


def _is_scan(seen: Evidence) -> bool:
    """A scan's datagrams are empty, or made for each port. A flood's are fast and all alike."""
    is_alike = seen.share("same_size", "stateless") >= 0.9
    is_fast = seen["stateless"] >= _FLOOD_PACKETS * seen["seconds"]
    has_load = seen.proto == p.UDP and seen.share("stateless_bytes", "stateless") >= _SMALLEST_LOAD
    return tries_many_ports(seen) and not (is_alike and is_fast and has_load)


def tries_many_ports(seen: Evidence) -> bool:
    # A reflector also sends to many ports, but it sends answers.
    largest = 30 if seen.share("from_service") >= 0.5 else 100
    probes = (
        seen.share("stateless_bytes", "stateless") < largest and seen.share("unsolicited") < 0.5
    )
    probes &= seen.proto in (p.TCP, p.UDP)
    return seen.view == PAIR and probes and seen["distinct"] >= max(8, seen["events"] / 4)


def _is_reflection(seen: Evidence) -> bool:
    sign = "from_service" if seen.proto == p.UDP else "unsolicited"
    is_answer = max(seen.share(sign), seen.share("fragments", "stateless")) >= 0.5
    is_forged = seen.proto == p.TCP and seen.usual("src_port") is None
    return seen.view == TARGET and is_answer and not is_forged


def _is_land(seen: Evidence) -> bool:
    """Two programs on one host share its address too, but never a port."""
    if seen.view != PAIR or seen.kind.name != AttackKind.SYN_FLOOD:
        return False
    is_own_port = seen.usual("src_port") == seen.usual("dst_port") is not None
    return (is_own_port or seen.level("forged") > 0) and len(set(seen.ends)) == 1


def _is_echo(seen: Evidence, four: int, six: int) -> bool:
    return (seen.proto, seen.usual("flags")) in ((p.ICMP, four), (p.ICMP6, six))


def _asks_a_broadcast(seen: Evidence) -> bool:
    if seen.view != PAIR or seen.is_subnet or not _is_echo(seen, p.ECHO, p.ECHO6):
        return False
    group = seen.ends[1]
    return group.is_multicast or (group.version == 4 and group.packed[-1] == 255)


def _is_amplified(seen: Evidence) -> bool:
    """One host's replies to one ping count as many flows only while many other hosts send too."""
    is_one_ping = seen.usual("src_port") is not None and seen.share("opened", "stateless") >= 0.5
    is_one_of_many = seen.view == TARGET or (seen.view == PAIR and is_one_ping)
    return is_one_of_many and _is_echo(seen, p.ECHO_REPLY, p.ECHO_REPLY6)


def _is_carpet(seen: Evidence) -> bool:
    is_large = seen.share("stateless_bytes", "stateless") >= _LARGEST_PROBE
    return seen.view == SOURCE and seen.proto == p.UDP and is_large and seen.subnet is not None


class KindRule(NamedTuple):
    """How to recognise one kind of attack, narrow its match and describe it."""

    name: AttackKind
    fits: Callable[[Evidence], bool]
    narrow: Callable[[Evidence], dict[str, int | None]]
    words: str
    group: str = "flood"
    """Findings in one group may belong to one attack."""


_DATAGRAMS = "{packets} of {size} bytes{sources} in {span}, {answers} answered"
_SEGMENTS = "{packets}{sources} in {span}, {completed} handshakes completed"

KINDS = (
    KindRule(
        AttackKind.HOST_SWEEP,
        lambda seen: seen.view == SOURCE,
        _by_port,
        "{packets} to {distinct} hosts in {span}, {answered} answered",
        "probe",
    ),
    KindRule(
        AttackKind.PORT_SCAN,
        _is_scan,
        _by_flags,
        "{packets} to {distinct} ports in {span}, {answered} answered",
        "probe",
    ),
    KindRule(
        AttackKind.PASSWORD_GUESSING,
        _is_guessing,
        _to_service,
        "{opened} connections and {exchanges} requests in {span}, "
        "{denied} refused, {delayed} delayed",
        "login",
    ),
    KindRule(
        AttackKind.HTTP_FLOOD,
        _is_http_flood,
        _to_service,
        "{requests} requests{sources} in {span}, which waited {answer_time} on average{harm}",
        "connections",
    ),
    KindRule(
        AttackKind.DNS_FLOOD,
        _is_dns_flood,
        _to_service,
        "{requests} DNS queries{sources} in {span}, {answers} answered{harm}",
    ),
    KindRule(
        AttackKind.SLOW_HTTP,
        _is_slow,
        _to_service,
        "{slow} connections kept waiting for {wait} s each, {exchanges} requests answered",
        "connections",
    ),
    KindRule(
        AttackKind.REFLECTION,
        _is_reflection,
        _by_reflector,
        "{packets} of {size} bytes{sources} in {span}, none asked for",
    ),
    KindRule(
        AttackKind.CONNECTION_FLOOD,
        lambda seen: seen.share("completed") >= 0.5,
        _to_service,
        "{opened} connections{sources} in {span}, {served} served",
        "connections",
    ),
    KindRule(
        AttackKind.SYN_FLOOD,
        lambda seen: (
            seen.proto == p.TCP and seen.share("midstream") + seen.share("unsolicited") < 0.2
        ),
        _by_port,
        _SEGMENTS,
    ),
    KindRule(AttackKind.TCP_FLOOD, lambda seen: seen.proto == p.TCP, _by_port, _SEGMENTS),
    KindRule(AttackKind.UDP_FLOOD, lambda seen: seen.proto == p.UDP, _by_port, _DATAGRAMS),
    KindRule(
        AttackKind.ICMP_FLOOD, lambda seen: seen.proto in (p.ICMP, p.ICMP6), _by_port, _DATAGRAMS
    ),
    KindRule(AttackKind.PACKET_FLOOD, lambda _: True, _by_port, _DATAGRAMS),
)
"""The first that fits names the attack. Whether there is one is for the net to say."""

VARIANTS = (
    KindRule(
        AttackKind.LAND,
        _is_land,
        _by_port,
        "{packets} in {span} that bear the victim's own address as their source",
    ),
    KindRule(
        AttackKind.SMURF,
        _asks_a_broadcast,
        _by_port,
        "{stateless} pings of {size} bytes to a broadcast address in {span}; "
        "every host that hears them answers their source, which is the victim",
    ),
    KindRule(
        AttackKind.SMURF,
        _is_amplified,
        _by_port,
        "{stateless} echo replies{sources} in {span}, to pings in the victim's name",
    ),
    KindRule(
        AttackKind.UDP_FLOOD,
        _is_carpet,
        _by_port,
        "{packets} of {size} bytes to {distinct} hosts in {span}, {answers} answered",
    ),
)
"""Cases of those kinds that have a name of their own."""
