"""A table of who attacks whom in which capture."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge_servers.capture.packet import ARP, ICMP, ICMP6, PACKET, TCP, UDP, address
from edge_servers.detection.counts import OTHER_PROTOCOLS, PAIR, SOURCE, TARGET
from edge_servers.kernels import Records
from flids.tables.files import SURPLUS, read_chunks
from flids.tables.memory import MemoryBudget
from flids.tables.values import BENIGN, GAPS
from flids_core.errors import FlidsError
from flids_core.messages.attack_kinds import AttackKind

Networks = tuple[IPv4Network | IPv6Network, ...]

_NEEDED = ("file", "kind", "attackers", "victims")
_OPTIONAL = ("first_attack_time", "last_attack_time", "protocol", "port", "except_from")
_ALIASES = {
    **dict.fromkeys(("start", "starttime"), "firstattacktime"),
    **dict.fromkeys(("end", "endtime"), "lastattacktime"),
    **dict.fromkeys(("ports", "destport", "dstport"), "port"),
    "proto": "protocol",
}
PROTOCOLS = {
    "tcp": (TCP,),
    "udp": (UDP,),
    "icmp": (ICMP, ICMP6),
    "icmpv6": (ICMP6,),
    "arp": (ARP,),
}
PARTIES = ["src_hi", "src_lo", "dst_hi", "dst_lo", "proto", "src_port", "dst_port"]
_ROW_BYTES = 500
_CLOCK_SLACK = 0.001


@dataclass(frozen=True)
class Attack:
    """One row of the truth."""

    kind: str
    """An ``AttackKind``, or the user's own word for any other attack."""
    attackers: Networks
    """None are named when they are many or forged."""
    victims: Networks
    start: float
    end: float = math.inf
    protocols: tuple[int, ...] = ()
    ports: tuple[tuple[int, int], ...] = ()
    """The first and last of each range of the victims' ports."""
    except_from: tuple[tuple[int, int, int], ...] = ()
    """Honest clients that would fit the rest: the two halves of an address, and a source port."""

    def includes(self, packets: Records) -> NDArray[np.bool_]:
        """The packets that fit everything that the row says."""
        fits = (
            _within(self.attackers, packets["src_hi"], packets["src_lo"])
            & _within(self.victims, packets["dst_hi"], packets["dst_lo"])
            & (packets["time"] >= self.start - _CLOCK_SLACK)
            & (packets["time"] <= self.end + _CLOCK_SLACK)
        )
        if self.protocols:
            fits &= np.isin(packets["proto"], self.protocols)
        if self.ports:
            port = packets["dst_port"]
            fits &= np.isin(packets["proto"], (TCP, UDP))
            fits &= np.any([(low <= port) & (port <= high) for low, high in self.ports], axis=0)
        if self.except_from:
            rows = np.flatnonzero(fits)
            clients = packets[["src_hi", "src_lo", "src_port"]][rows].tolist()
            honest = set(self.except_from)
            fits[rows] = [client not in honest for client in clients]
        return np.asarray(fits)

    def includes_flows(self, flows: Records) -> NDArray[np.bool_]:
        """The flows whose client fits everything that the row says, at some time in their life."""
        clients = np.empty(len(flows), [(name, PACKET[name]) for name in ("time", *PARTIES)])
        clients[PARTIES] = flows[PARTIES]
        clients["time"] = np.clip(self.start, flows["start"], flows["end"])
        return self.includes(clients)

    def may_show_in(self, talkers: Records) -> NDArray[np.bool_]:
        """Where no attacker is named, any one of the victim's clients may be honest."""
        view = talkers["view"]
        return np.asarray(
            ((view == TARGET) | _within(self.attackers, talkers["src_hi"], talkers["src_lo"]))
            & ((view == SOURCE) | _within(self.victims, talkers["dst_hi"], talkers["dst_lo"]))
            & ((view != PAIR) | bool(self.attackers))
            & (talkers["time"] >= self.start - _CLOCK_SLACK)
            & (talkers["last_seen"] <= self.end + _CLOCK_SLACK)
            & (np.isin(talkers["proto"], [*self.protocols, OTHER_PROTOCOLS]) | (not self.protocols))
        )


class TruthTable:
    """A user's table of the attacks in each capture.

    A row for each attack, or one of kind ``benign``. Paths start from the table's folder.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.captures: dict[Path, list[Attack]] = {}
        budget = MemoryBudget()
        for chunk in read_chunks(path, "attackers", budget):
            if missing := [name for name in _NEEDED if name not in chunk.names]:
                raise FlidsError(
                    f"{path} has no column {missing[0]!r}: "
                    f"it needs {', '.join(_NEEDED)}, and may have {', '.join(_OPTIONAL)}."
                )
            budget.keep(len(chunk.frame) * _ROW_BYTES, path)
            for row in chunk.frame.iter_rows(named=True):
                cells = {name: str(cell or "").strip(" \t\0\xa0\"'") for name, cell in row.items()}
                given = {_ALIASES.get(k, k): v for k, v in cells.items() if v.lower() not in GAPS}
                self._add(defaultdict(str, given))

    def attacks_in(self, capture: Path) -> list[Attack]:
        """A capture that has been moved is known by its name, if no other has that name."""
        same = [path for path in self.captures if path.resolve() == capture.resolve()]
        rows = same or [path for path in self.captures if path.name == capture.name]
        if not same and len(rows) != 1:
            raise FlidsError(f"{self._path} does not say what is in {capture}: add a row for it.")
        return [attack for path in rows for attack in self.captures[path]]

    def _add(self, row: dict[str, str]) -> None:
        name, kind = row["file"], row["kind"].lower()
        is_note = not any(row[column] for column in _NEEDED[1:]) and "." not in name[-8:-1]
        if is_note or name.lower() == "file":
            return
        where = f"In {self._path}, the row of {name!r}"
        if not (name and kind) or row.get(SURPLUS):
            raise FlidsError(f"{where} needs a file and a kind, and one cell for each column.")
        attacks = self.captures.setdefault(self._path.parent / name.replace("\\", "/"), [])
        try:
            attackers, victims = _networks(row["attackers"]), _networks(row["victims"])
            protocols, ports = _protocols(row["protocol"]), _ports(row["port"])
            honest = tuple(map(_client, _words(row["exceptfrom"])))
        except ValueError as error:
            raise FlidsError(f"{where}: {error}.") from error
        if kind in BENIGN:
            if attackers:
                raise FlidsError(f"{where} is benign but names attackers: correct one of the two.")
            return
        kind = AttackKind.named(kind) or kind
        if not attackers and not victims and kind == AttackKind.DHCP_STARVATION:
            victims = _networks("255.255.255.255")  # Its clients are made up, and ask every host.
        if not attackers and not victims:
            raise FlidsError(f"{where} is of kind {kind!r}: name its attackers or its victims.")
        first, last = row["firstattacktime"], row["lastattacktime"]
        start = _time(first, f"{where} starts") if first else -math.inf
        end = _time(last, f"{where} ends") if last else math.inf
        if end < start:
            raise FlidsError(f"{where} ends before it starts: give times, and not a duration.")
        if ports and protocols and not {TCP, UDP} & set(protocols):
            raise FlidsError(f"{where} has a port, which only TCP and UDP have: remove it.")
        attacks.append(Attack(kind, attackers, victims, start, end, protocols, ports, honest))


def _words(cell: str) -> list[str]:
    # A column of whole numbers with gaps is often saved as 80.0.
    return re.findall(r"[^\s,;|]+", re.sub(r"^(\d+)[.,]0+$", r"\1", cell.lower()))


def _networks(cell: str) -> Networks:
    return tuple(ip_network(word, strict=False) for word in _words(cell))


def _protocols(cell: str) -> tuple[int, ...]:
    numbers: list[int] = []
    for word in _words(cell):
        if word not in PROTOCOLS and not (word.isdecimal() and int(word) < 256):
            raise ValueError(f"the protocol {word!r} is not a number or {', '.join(PROTOCOLS)}")
        numbers += PROTOCOLS.get(word) or [int(word)]
    return tuple(numbers)


def _ports(cell: str) -> tuple[tuple[int, int], ...]:
    ranges = []
    for word in _words(cell):
        found = re.fullmatch(r"([1-9]\d{0,4})(?:-(\d{1,5}))?", word)
        if not found or not int(found[1]) <= int(found[2] or found[1]) < 1 << 16:
            raise ValueError(f"{word!r} is not a port like 80, or a range like 1-1024")
        ranges.append((int(found[1]), int(found[2] or found[1])))
    return tuple(ranges)


def _client(word: str) -> tuple[int, int, int]:
    found = re.fullmatch(r"(?:([\d.]+)|\[(.+)\]):(\d{1,5})", word)
    if not found or int(found[3]) >= 1 << 16:
        raise ValueError(f"{word!r} is not a client like 10.0.0.1:40000 or [fd00::1]:40000")
    return *address(ip_address(found[1] or found[2])), int(found[3])


def _time(cell: str, what: str) -> float:
    # A spreadsheet's 1.7E+09 has lost the seconds, and more than ten digits are milliseconds.
    if re.fullmatch(r"\d{1,10}([.,]\d*)?|\d[.,]\d{9,}[eE]\+?0?9", cell):
        return float(cell.replace(",", "."))
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        raise FlidsError(
            f"{what} at {cell!r}: give plain seconds since 1970, "
            "or a time with its zone, like 2027-01-02T06:38:55Z."
        )
    return moment.timestamp()


def _within(networks: Networks, hi: Records, lo: Records) -> NDArray[np.bool_]:
    inside = np.full(len(hi), not networks)
    for network in networks:
        (first_hi, first_lo), (last_hi, last_lo) = address(network[0]), address(network[-1])
        inside |= (first_hi <= hi) & (hi <= last_hi) & (first_lo <= lo) & (lo <= last_lo)
    return inside
