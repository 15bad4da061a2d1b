"""Many conversations that follow one script, as arrays with a row for each."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from edge_servers.capture import packet as p
from flids.simulation.stage import Array, Stage

_CLIENT, _SERVER, _ERROR = range(3)
_FIELDS = ("time", "side", "flags", "payload", "mark", "is_sent")
FRAGMENT, ZERO_WINDOW, DENIAL, DNS_QUERY, TLS_HANDSHAKE, FORM, ATTEMPT, DNS_ANSWER = range(1, 9)
_CONTENTS = np.array([0, 0, 0, 0, p.DNS_QUERY, p.TLS_HANDSHAKE, p.LOGIN_PAGE, p.LOGIN_ATTEMPT, 0])
"""What each of those marks makes of a payload."""
DATA = p.PSH | p.ACK
SEGMENT = 1448
INSTANT = 3e-6
_ANSWER_FLAGS = 0x8180
BARE_HEADERS, _SYN_OPTIONS, _TIMESTAMPS = 40, 20, 12


class Talk:
    """Each argument is one value, one for each conversation, or a row of values for each."""

    def __init__(
        self,
        stage: Stage,
        proto: int,
        starts: ArrayLike,
        dst_port: ArrayLike = 0,
        src_port: ArrayLike | None = None,
        *,
        client: ArrayLike | None = None,
        server: ArrayLike | None = None,
        numbered: bool = False,
        crafted: float | None = None,
    ) -> None:
        if crafted is None:  # Honest programs also repeat a datagram, or pad it with zeros.
            repeats = proto == p.UDP and not numbered and stage.chance(0.15)
            crafted = stage.handmade or repeats * stage.pick(1, stage.random.random())
        self.crafted = float(crafted)
        """The share of its clients' packets that have no TCP options, or hold only filling."""
        self._stage, self._proto, self._numbered = stage, proto, numbered
        self._now = _column(starts).astype(float)
        self.count = len(self._now)
        self.is_bystander = False
        """Its clients are honest, even in an attack's scene."""
        src_port = stage.ephemeral(self.count) if src_port is None else src_port
        if proto not in (p.TCP, p.UDP):
            src_port = dst_port = src_port if proto == p.ICMP else 0
        self._ports = _column(src_port), _column(dst_port)
        self._hosts = (
            _column(stage.client if client is None else client),
            _column(stage.server if server is None else server),
        )
        is_varied = any(len(hosts) > 1 for hosts in self._hosts)
        trip = stage.round_trip * (stage.spread(0.3, 2, (self.count, 1)) if is_varied else 1)
        self._legs = trip * stage.tap + INSTANT, trip * (1 - stage.tap) + INSTANT
        self._last_side = _CLIENT
        self._alive = np.ones((self.count, 1), bool)
        self._blocks: list[tuple[ArrayLike, ...]] = []

    def only(self, which: ArrayLike) -> Self:
        """The other conversations end here."""
        self._alive = self._alive & _column(which)
        return self

    def client(
        self, flags: ArrayLike, size: ArrayLike = 0, wait: ArrayLike = 0, when: ArrayLike = True,
        mark: ArrayLike = 0,
    ) -> Self:  # fmt: skip
        return self._say(_CLIENT, flags, size, wait, when, mark)

    def server(
        self, flags: ArrayLike, size: ArrayLike = 0, wait: ArrayLike = 0, when: ArrayLike = True,
        mark: ArrayLike = 0,
    ) -> Self:  # fmt: skip
        return self._say(_SERVER, flags, size, wait, when, mark)

    def echo(
        self, flags: ArrayLike, size: ArrayLike = 0, when: ArrayLike = True, delay: float = 0
    ) -> Self:
        """The other side answers each of the packets just sent, while they go on coming."""
        return self._answer(1 - self._last_side, flags, size, when, delay=delay)

    def error(self, when: ArrayLike = True, kind: ArrayLike = p.UNREACHABLE) -> Self:
        """As :meth:`echo`, with an ICMP error."""
        return self._answer(_ERROR, kind, 36, when)

    def connect(self) -> Self:
        return self.client(p.SYN).server(p.SYN | p.ACK).client(p.ACK)

    def ask(
        self, request: ArrayLike, response: ArrayLike, *, think: ArrayLike = 0,
        delay: ArrayLike = 0, when: ArrayLike = True, mark: ArrayLike = 0,
    ) -> Self:  # fmt: skip
        self.client(DATA, request, think, when).server(p.ACK, when=when)
        return self.server(DATA, response, delay, when, mark).client(p.ACK, when=when)

    def close(self, wait: ArrayLike = 0) -> Self:
        if self._stage.chance(0.15):
            return self.client(p.RST | p.ACK, wait=wait)
        first, second = self._stage.pick((self.client, self.server), (self.server, self.client))
        first(p.FIN | p.ACK, wait=wait)
        second(p.FIN | p.ACK)
        first(p.ACK)
        return self

    def packets(self, label: int) -> Array:
        """The packets, row by row. Only the clients' take the label: the servers are innocent."""
        widths = [max(np.shape(part)[1] for part in block) for block in self._blocks]
        grid = np.empty((len(_FIELDS), self.count, sum(widths)))
        for block, end, width in zip(self._blocks, np.cumsum(widths), widths, strict=True):
            for field, part in zip(grid, block, strict=True):
                field[:, end - width : end] = part
        rows, columns = np.nonzero(grid[-1])
        order = np.lexsort((grid[0, rows, columns], rows))
        rows = rows[order]
        time, *rest = grid[:-1, rows, columns[order]]
        side, flags, payload, mark = (values.astype(np.int64) for values in rest)
        is_client, is_error = side == _CLIENT, side == _ERROR

        def each(pair: tuple[Array, ...]) -> tuple[Array, Array]:
            own, other = (values[rows if len(values) > 1 else 0, 0] for values in pair)
            return np.where(is_client, own, other), np.where(is_client, other, own)

        out = np.zeros(len(rows), p.PACKET)
        out["time"], out["payload"] = time, payload
        out["src_lo"], out["dst_lo"] = (hosts | p.IPV4_PREFIX for hosts in each(self._hosts))
        out["src_port"], out["dst_port"] = each(self._ports)
        out["proto"] = np.where(is_error, p.ICMP, self._proto)
        is_tcp = out["proto"] == p.TCP
        out["flags"], out["message_type"] = flags * is_tcp, flags * ~is_tcp
        out["quoted_proto"], out["quoted_lo"] = is_error * self._proto, out["src_lo"] * is_error
        out["fragment"], out["zero_window"] = mark == FRAGMENT, mark == ZERO_WINDOW
        self._write_headers(out, is_client)
        out["denial"] = mark == DENIAL
        out["content"], out["starts_http"] = _CONTENTS[mark], (mark == FORM) | (mark == ATTEMPT)
        out["label"] = np.where(is_client & (not self.is_bystander), label, p.BENIGN)
        if self._numbered or (self._proto == p.TCP and not self._stage.handmade):
            used = 1 if self._numbered else payload + (flags & (p.SYN | p.FIN) > 0)
            base = self._stage.random.integers(1 << 31, size=self.count)[rows]
            base *= self._proto != p.ICMP
            own, other = np.cumsum(used * is_client) + base, np.cumsum(used * ~is_client) + base
            counter = {p.TCP: "seq", p.ICMP: "echo_seq"}.get(self._proto, "first_word")
            out[counter] = np.where(is_client, own, other) - used
            out["ack"] = np.where(is_client, other, own) * (out["flags"] & p.ACK > 0)
        out["first_word"][mark == DNS_ANSWER] = _ANSWER_FLAGS
        has_no_header = (mark == FRAGMENT) & (out["first_word"] | out["echo_seq"] == 0)
        out["fragment"][has_no_header] = p.LATER_FRAGMENT
        return out

    def _write_headers(self, out: Array, is_client: Array) -> None:
        """A system's SYN has options, its reset has no window, and the rest may be timestamped."""
        is_crafted = self._stage.coins(self.crafted, len(out)) & (is_client | self._stage.handmade)
        out["length"] = out["payload"] + BARE_HEADERS
        if self._proto != p.TCP:
            out["is_filled"] = is_crafted
            return
        is_reset = out["flags"] & p.RST > 0
        stamps = _TIMESTAMPS * self._stage.chance(0.7)
        options = np.where(out["flags"] & p.SYN, _SYN_OPTIONS, stamps) * ~(is_crafted | is_reset)
        out["length"] += options.astype(np.uint32)
        out["zero_window"] |= is_reset & ~is_crafted

    def _say(self, side: int, *parts: ArrayLike) -> Self:
        flags, size, wait, when, mark = map(_column, parts)
        is_sent = when & self._alive
        travel = self._legs[side] if side != self._last_side else INSTANT
        time = self._now + travel * is_sent[:, :1] + np.cumsum(wait * is_sent, axis=1)
        self._blocks.append((time, _column(side), flags, size, mark, is_sent))
        self._now, self._last_side, self._latest = time[:, -1:], side, (time, is_sent)
        return self

    def _answer(self, side: int, *parts: ArrayLike, delay: float = 0) -> Self:
        flags, size, when = map(_column, parts)
        time, is_sent = self._latest
        time = time + self._legs[min(side, _SERVER)] + delay
        self._blocks.append((time, _column(side), flags, size, _column(0), is_sent & when))
        return self


def _column(values: ArrayLike) -> Array:
    array = np.asarray(values)
    return array if array.ndim == 2 else array.reshape(-1, 1)


def gaps(stage: Stage, rows: int, count: int, rate: float) -> Array:
    """The waits of ``count`` packets at ``rate`` a second, in each of ``rows`` conversations."""
    waits = np.diff(stage.arrivals(count, rate), prepend=0)
    return np.asarray(waits * stage.spread(0.95, 1.05, (rows, count)))
