"""A flow's state machine, and what each of its packets adds to the counts."""

import numpy as np

from edge_servers.capture import packet as p
from edge_servers.detection.counts import OTHER_PROTOCOLS
from edge_servers.detection.flows import REPLY, role
from edge_servers.detection.talkers import protocol
from edge_servers.kernels import Record, inlined

# A flow moves along these flags, and each change is counted once, in ``counts.COUNTED``:
#
#   opened --> answered --> completed --> served --> closed
#      |           |
#      v           v
#   refused     aborted
#
# Only TCP has ``completed``, ``aborted`` and ``closed``. A repeated SYN goes back to opened. With
# one direction captured, a flow can be completed though never answered. A client's packet is
# "established" if it belongs to a working TCP connection or tunnel, and "stateless" otherwise.
FLOW_STATE = np.dtype(
    [
        ("pair", "u8"),  # the key of the talker that the flow counts towards, or 0
        ("asked_at", "f8"),  # when the client last sent a SYN or data, or completed its handshake
        ("waiting_from", "f8"),  # when the wait for an answer began, or 0
        ("joined_at", "f8"),  # when it was given its rows in the site's tables, or 0
        *((name, "u4") for name in ("station", "client", "service", "source")),
        ("sent", "i8"),  # the client's payload so far
        # Of the client's last packet: its two counters (see ``_counters``), size and IP id.
        *((name, "u4") for name in ("first_counter", "second_counter", "payload")),
        ("answer_bytes", "u4"),  # the server's payload since the client's latest request
        ("attempt", "u4"),  # the digests of the client's last two messages: a name and a password
        *((name, "u2") for name in ("last_answer", "last_delayed")),  # their sizes
        ("server_seq", "u4"),  # the number in the server's SYN-ACK
        ("ip_id", "u2"),
        ("answered", "?"),  # the server sent something other than a reset or an error
        ("refused", "?"),  # a reset or an ICMP error came before any answer
        ("completed", "?"),  # the client finished the handshake
        ("aborted", "?"),  # the client reset the handshake
        ("served", "?"),  # the server sent data
        ("closed", "?"),  # either side sent a FIN or a reset after the handshake
        ("proven", "?"),  # the client acknowledged ``server_seq``, which a forger cannot
        ("advancing", "?"),  # the client's TCP numbers move as those of a real connection do
        ("asking", "?"),  # the client has sent data that the server has not yet answered
        ("client_spoke_last", "?"),
        ("succeeded", "?"),  # the site's tables have counted it as served
        ("crafted", "?"),  # it was opened by a packet that no system's stack writes
        ("speaks_http", "?"),
        ("speaks_tls", "?"),
        ("has_just_asked", "?"),  # the packet in hand begins a request
        ("is_requesting", "?"),  # as ``asking``, but not for the messages of TLS itself
        ("is_past_handshake", "?"),  # the client has made a request
        ("first_answers", "u1"),  # the server's segments since, counted while they may be tickets
        ("logs_in", "?"),  # the latest request is an attempt at a web form
        ("dripping", "?"),  # the client has sent part of a request, or kept its window shut
        ("agreed", "?"),  # the two hosts spoke on a control connection just before
        ("answering", "?"),  # the flow is the reply to a request that the capture lacks
        ("counting", "?"),  # the payload counts up, as a stream's does
        # Whether the flow is a first contact, and so counts towards these talkers too.
        ("shown_to_source", "?"),
        ("shown_to_target", "?"),
    ],
    align=True,
)

IDLE_TIMEOUT = 2.0
"""Seconds after which a connection that has been served nothing counts as left waiting."""

_STATELESS_PACKET = 1 / 8
_PARTIAL_BYTES, _PARTIAL_GAP, _LONGEST_HOLD = 512, 0.4, 30.0
_REQUEST_BYTES = 4096
_SHORTEST_PAUSE, _LONGEST_PAUSE, _REFUSAL_BYTES = 1.0, 8.0, 256
_LARGEST_ADVANCE, _LARGEST_SKIP = 1 << 22, 64
_HTTPS, _FIRST_UNPRIVILEGED, _FIRST_EPHEMERAL = 443, 1024, 32768
_MOST_FIN_RETRIES = 12
_SHORTEST_RETRY = 0.4
# Every system's SYN has at least this many bytes of options.
_BARE_SEGMENT, _IPV6_EXTRA, _SYN_OPTIONS = 40, 20, 12
_RTSP = 554
_TLS_ALERT_BYTES, _TICKETS, _TICKET_BYTES, _INSTANT = 31, 2, 700, 1e-6
_WEB_PORTS = (80, 443, 8000, 8080, 8443)
_SHELL_PORTS = (22, 23, 2222, 2323)
_SMALLEST_BUFFER = 1 << 15
_MPEG_SYNC, _MPEG_PACKET_BYTES = 0x47, 188

_LOGIN_PORTS = (
    *(21, 22, 23, 25, 110, 139, 143, 389, 445, 465, 587, 993, 995, 1433, 1521, 2222, 2323, 3306),
    *(3389, 5432, 5900, 5901, 5985),
)
_AMPLIFIER_PORTS = (
    *(1194, 1434, 1900, 3283, 3478, 3702, 4500, 5093, 5351, 5353, 5683, 10001, 11211, 27015),
    *(32414, 33848, 37810, 47808),
)
_IS_LOGIN_PORT, _IS_AMPLIFIER_PORT = (
    np.isin(np.arange(1 << 16), ports) for ports in (_LOGIN_PORTS, _AMPLIFIER_PORTS)
)


@inlined
def on_opening(seen: Record, packet: Record, state: Record, now: float) -> None:
    is_same_syn = state.asked_at and packet.seq == state.first_counter and not state.completed
    seen.repeated = is_same_syn and now - state.asked_at >= _SHORTEST_RETRY
    state.asked_at = now if packet.flags & p.SYN else state.asked_at
    state.crafted = _is_crafted(packet)
    seen.opened = seen.failed = seen.events = 1
    seen.midstream = packet.proto == p.TCP and not packet.flags & p.SYN
    seen.resumed = _is_server_fin(packet)
    seen.unsolicited = role(packet) == REPLY or (
        packet.proto == p.TCP and packet.flags & p.RST != 0
    )
    if packet.proto in (p.TCP, p.UDP):
        seen.to_service = packet.dst_port < _FIRST_UNPRIVILEGED
        seen.to_login = packet.proto == p.TCP and _IS_LOGIN_PORT[packet.dst_port]
        is_privileged = packet.src_port < _FIRST_UNPRIVILEGED
        seen.from_service = is_privileged or _IS_AMPLIFIER_PORT[packet.src_port]
    seen.to_group = _is_group(packet)
    state.answered = state.refused = state.aborted = False
    _count_stateless(seen, packet)
    state.has_just_asked = False
    if packet.proto == p.UDP:
        _count_query(seen, packet, state, now)
    _remember(state, packet)


@inlined
def on_client_packet(seen: Record, packet: Record, flow: Record, state: Record, now: float) -> None:
    """A packet from the client, after the one that opened the flow."""
    first, second = _counters(packet)
    seq_step, ack_step = _step(first, state.first_counter), _step(second, state.second_counter)
    was_advancing, state.has_just_asked = state.advancing, False
    if packet.proto == p.TCP and _is_established(packet, flow, state, seq_step, ack_step):
        seen.resumed = state.advancing and not was_advancing and not flow.flags & p.SYN
        _count_established(seen, packet, flow, state, now)
    elif state.answered and protocol(packet) == OTHER_PROTOCOLS:
        seen.established, seen.established_bytes = 1, packet.payload  # a tunnel that works
    else:
        _count_stateless(seen, packet)
        seen.silence = packet.content == p.SILENCE
        seen.events = _STATELESS_PACKET
        seen.unanswered, seen.rejected = not state.answered, state.refused
        is_same_datagram = is_later_fragment(packet)
        seen.out_of_turn = state.client_spoke_last and not (is_same_datagram and state.counting)
        if not is_same_datagram:
            state.counting = _counts_up(seq_step, ack_step) or _is_transport_stream(packet)
        seen.arranged = is_wanted = state.agreed and not state.refused
        seen.numbered = packet.proto != p.TCP and (state.counting or is_wanted)
        seen.from_https = packet.proto == p.UDP and packet.src_port == _HTTPS
        if packet.content == p.DNS_QUERY:
            _count_query(seen, packet, state, now)
    _remember(state, packet)


@inlined
def on_server_packet(seen: Record, packet: Record, flow: Record, state: Record, now: float) -> None:
    state.client_spoke_last = state.has_just_asked = False
    is_error, is_tcp = packet.proto != flow.proto or packet.quoted_proto, packet.proto == p.TCP
    if is_error and packet.message_type == (
        p.TIME_EXCEEDED if packet.proto == p.ICMP else p.TIME_EXCEEDED6
    ):
        seen.expired = 1
    elif is_error or (is_tcp and packet.flags & p.RST):
        seen.refused = not (state.answered or state.refused)
        state.refused |= not state.answered
    else:
        if not state.answered:
            seen.answered = state.answered = True
            seen.failed = 0 if flow.flags & p.SYN else -1
        if is_tcp and packet.flags & p.SYN:
            state.server_seq = packet.seq
            seen.offered = seen.answered and now - state.asked_at < _SHORTEST_RETRY
        seen.replies = not is_tcp
        if packet.content == p.TIMED_OUT and not state.served and state.sent + state.payload:
            _count_unfinished(seen, flow, state)
        elif packet.payload:
            _count_response(seen, packet, flow, state, now)
    if is_tcp:
        _count_close(seen, packet, state)


@inlined
def on_idle_timeout(seen: Record, state: Record) -> None:
    """Called :data:`IDLE_TIMEOUT` after a handshake."""
    is_idle = not (state.served or state.closed) and state.sent < _REQUEST_BYTES
    is_acknowledged = not state.client_spoke_last if state.sent else state.proven
    if state.answered and is_idle and is_acknowledged:
        seen.stalled = seen.slow = seen.events = 1
        seen.held, seen.idle = IDLE_TIMEOUT, not state.sent


@inlined
def may_arrange_a_stream(flow: Record, state: Record) -> bool:
    """Whether a connection could be the brief control channel of a speed test or a player."""
    is_custom = flow.dst_port >= _FIRST_UNPRIVILEGED and flow.dst_port not in _WEB_PORTS
    is_brief = state.proven and state.sent < _REQUEST_BYTES
    return bool(is_brief and (is_custom or flow.dst_port == _RTSP))


@inlined
def _counters(packet: Record) -> tuple[int, int]:
    """The numbers that may count up from packet to packet. Other protocols' fields are 0."""
    return packet.seq | packet.first_word | packet.echo_seq, packet.ack | packet.third_word


@inlined
def _step(number: int, before: int) -> int:
    return np.int64(number) - np.int64(before) & 0xFFFFFFFF  # type: ignore[return-value]


@inlined
def _counts_up(first: int, third: int) -> bool:
    """RTP and ping count in the first word, iperf3 in the third, and WireGuard there backwards."""
    backwards = third >> 24 if third & 0xFFFFFF == 0 else 0
    return 0 < first & 0xFFFF < _LARGEST_SKIP or 0 < (backwards or third) < _LARGEST_SKIP


@inlined
def _is_transport_stream(packet: Record) -> bool:
    """Video in MPEG-TS, whose counter is too short to follow from one datagram to the next."""
    return bool(packet.first_word >> 24 == _MPEG_SYNC and packet.payload % _MPEG_PACKET_BYTES == 0)


@inlined
def is_later_fragment(packet: Record) -> bool:
    """It has no counter of its own, and goes by that of its datagram's first."""
    return bool(packet.proto != p.TCP and packet.fragment == p.LATER_FRAGMENT)


@inlined
def _is_group(packet: Record) -> bool:
    """An address that ends in 255 is a broadcast only to a sender in the same network."""
    if packet.proto == p.TCP:
        return False
    if packet.dst_hi != 0:
        return bool(packet.dst_hi >> np.uint64(56) == 0xFF)
    src, dst = np.int64(packet.src_lo) & 0xFFFFFFFF, np.int64(packet.dst_lo) & 0xFFFFFFFF
    return bool(dst >> 28 == 14 or dst in (src | 0xFF, src | 0xFFFF, src | 0xFFFFFF, 0xFFFFFFFF))


@inlined
def is_from_server(packet: Record) -> bool:
    return bool(
        packet.src_port < _FIRST_UNPRIVILEGED <= packet.dst_port
        or packet.src_port < _FIRST_EPHEMERAL <= packet.dst_port
    )


@inlined
def _is_server_fin(packet: Record) -> bool:
    """A server closing a connection, perhaps one that began before the edge was watching."""
    is_fin = packet.proto == p.TCP and packet.flags | p.PSH == p.FIN | p.PSH | p.ACK
    return bool(is_fin and is_from_server(packet) and packet.ack != 0)


@inlined
def _remember(state: Record, packet: Record) -> None:
    if not is_later_fragment(packet):
        state.first_counter, state.second_counter = _counters(packet)
    state.payload, state.client_spoke_last = packet.payload, True


@inlined
def _count_stateless(seen: Record, packet: Record) -> None:
    seen.stateless, seen.stateless_bytes, seen.fragments = 1, packet.payload, packet.fragment > 0
    seen.crafted = _is_crafted(packet)


@inlined
def _is_crafted(packet: Record) -> bool:
    if packet.proto != p.TCP:
        is_echo = packet.message_type == (p.ECHO if packet.proto == p.ICMP else p.ECHO6)
        return bool((packet.proto == p.UDP or is_echo) and not packet.payload) or (
            packet.is_filled and packet.proto not in (p.ICMP, p.ICMP6)
        )
    bare = _BARE_SEGMENT + _IPV6_EXTRA * (packet.src_hi != 0)
    options = np.int64(packet.length) - np.int64(packet.payload) - bare
    if packet.flags & p.SYN:
        return bool(options <= 0 if packet.flags & p.ACK else options < _SYN_OPTIONS)
    if packet.flags & p.RST:
        return bool(options <= 0 and not packet.zero_window)
    is_bare = options <= 0 and not packet.payload and not _is_server_fin(packet)
    return bool(is_bare or not packet.flags & p.ACK or not packet.ack)


@inlined
def _is_established(packet: Record, flow: Record, state: Record, seq: int, ack: int) -> bool:
    """Whether a TCP packet belongs to a working connection, even if only one side is visible."""
    if packet.flags & (p.SYN | p.URG) or not packet.flags & (p.ACK | p.RST) or state.refused:
        return False
    if 0 < seq + ack < _LARGEST_ADVANCE and (seq <= 1 or state.payload > 0):
        state.advancing |= packet.ack != 0
    follows_syn = flow.flags & p.SYN and (flow.packets <= 3 or state.completed)
    is_repeat = flow.packets <= _MOST_FIN_RETRIES and _is_server_fin(packet)
    return bool(state.answered or state.advancing or follows_syn or is_repeat)


@inlined
def _count_established(
    seen: Record, packet: Record, flow: Record, state: Record, now: float
) -> None:
    seen.established, seen.established_bytes = 1, packet.payload
    if flow.flags & p.SYN and not state.completed:
        if packet.flags & p.RST:
            seen.aborted, state.aborted = not state.aborted, True
            return
        seen.completed = state.completed = True
        seen.failed, state.asked_at = -1, now
        seen.proven = state.proven = state.answered and _step(packet.ack, state.server_seq) == 1
    waited = now - state.asked_at
    # Off the web, small messages to a server that has accepted the client are telemetry.
    may_be_request = flow.dst_port in _WEB_PORTS or not state.served
    is_partial = state.asking and may_be_request and 0 < packet.payload < _PARTIAL_BYTES
    is_shut = packet.zero_window and not packet.flags & p.RST
    if (is_partial or is_shut) and state.answered and waited >= _PARTIAL_GAP:
        seen.slow = seen.events = 1
        seen.held, state.asked_at = min(waited, _LONGEST_HOLD), now
        # A segment that is sent again to a silent server is no part of a slow request.
        if not (state.dripping or state.client_spoke_last):
            # Logs, metrics and WebSockets also send small messages that get no answer.
            is_http = state.speaks_http or flow.dst_port in _WEB_PORTS
            seen.dripping = is_http and not state.served and packet.content != p.CHUNK
            seen.shut = is_shut and flow.reply_bytes < _SMALLEST_BUFFER
            state.dripping = True
    if packet.payload:
        state.asking, state.asked_at = True, now
        state.sent += packet.payload
        state.speaks_http |= packet.starts_http
        if packet.starts_http:
            state.attempt = packet.digest
        elif not state.speaks_http:
            state.attempt = (state.attempt & 0xFFFF) << 16 | packet.digest
        _count_request(seen, packet, flow, state, now)
    elif packet.flags & (p.FIN | p.RST) and state.is_requesting and _is_web(flow, state):
        _count_wait(seen, state, now)
    _count_close(seen, packet, state)


@inlined
def _is_web(flow: Record, state: Record) -> bool:
    return bool(state.speaks_http or state.speaks_tls or flow.dst_port in _WEB_PORTS)


@inlined
def _count_query(seen: Record, packet: Record, state: Record, now: float) -> None:
    state.has_just_asked, state.waiting_from = True, now
    seen.requests = packet.content == p.DNS_QUERY


@inlined
def _count_request(seen: Record, packet: Record, flow: Record, state: Record, now: float) -> None:
    is_handshake = packet.content == p.TLS_HANDSHAKE
    state.speaks_tls |= is_handshake
    is_sent_again = state.is_requesting and packet.seq == state.first_counter != 0
    if is_sent_again or (state.speaks_tls and packet.payload <= _TLS_ALERT_BYTES):
        return
    state.waiting_from = now
    if not is_handshake and (packet.starts_http or not state.is_requesting):
        state.has_just_asked = state.is_requesting = state.is_past_handshake = True
        seen.requests = _is_web(flow, state)


@inlined
def _count_wait(seen: Record, state: Record, now: float) -> None:
    if state.waiting_from:
        seen.waited = max(now - state.waiting_from, _INSTANT)
    state.waiting_from, state.is_requesting = 0, False


@inlined
def _count_unfinished(seen: Record, flow: Record, state: Record) -> None:
    """The server says that it gave up waiting for the rest of a request."""
    seen.slow = seen.events = 1
    seen.held, seen.dripping = min(flow.end - flow.start, _LONGEST_HOLD), not state.dripping
    state.dripping, state.waiting_from = True, 0


@inlined
def _count_response(seen: Record, packet: Record, flow: Record, state: Record, now: float) -> None:
    seen.reply_bytes = packet.payload
    seen.served, state.served = not state.served, True
    seen.banners = seen.served and state.completed and state.sent == 0
    seen.exchanges = state.asking
    if state.asking and packet.denial:
        seen.denied = seen.events = 1
    elif state.asking and _SHORTEST_PAUSE <= now - state.asked_at < _LONGEST_PAUSE:
        is_brief = packet.payload < _REFUSAL_BYTES and state.sent < _REQUEST_BYTES
        seen.delayed = seen.events = is_brief and _IS_LOGIN_PORT[flow.dst_port]
        # A slow command or query is answered in the same way. But a shell refuses every attempt
        # in the same words, and SSH's clients begin with one that has no password.
        is_again = packet.payload in (state.last_answer, state.last_delayed)
        seen.new_attempts = is_brief and is_again and flow.dst_port in _SHELL_PORTS
        state.last_delayed = packet.payload
    state.asking, state.last_answer = False, packet.payload
    if state.waiting_from and not (state.speaks_tls and packet.payload <= _TLS_ALERT_BYTES):
        state.first_answers += state.first_answers <= _TICKETS and state.is_past_handshake
        _count_wait(seen, state, now)
        # A TLS server sends its tickets at once, and its first answer when that is ready.
        is_early = state.speaks_tls and 0 < state.first_answers <= _TICKETS
        state.waiting_from = now * (is_early and packet.payload < _TICKET_BYTES)


@inlined
def _count_close(seen: Record, packet: Record, state: Record) -> None:
    if packet.flags & (p.FIN | p.RST) and state.completed and not state.closed:
        seen.closed = state.closed = True
        seen.unused = state.sent == 0
