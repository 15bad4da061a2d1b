"""The OpenFlow messages that make, delete and list flows, and the rule for a block."""

import math
import struct
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from flids_core.messages.alerts import NEIGHBOUR_DISCOVERY, Match
from flids_core.messages.blocks import Block
from flids_core.messages.encapsulations import ENCAPSULATIONS
from ryu_apps.framework import OPENFLOW_13, ofp, parser
from ryu_apps.openflow.tables import COOKIE_PREFIX, FIRST_METER, LOWEST_PRIORITY, METERS, Table

Message = Any


class Cookie:
    """The top bits of a cookie mark a flow as flids's, and say what it is."""

    PIPELINE = COOKIE_PREFIX << 48
    BLOCK = COOKIE_PREFIX << 48 | 1 << 44
    ADDRESS = COOKIE_PREFIX << 48 | 2 << 44
    FORWARDING = COOKIE_PREFIX << 48 | 3 << 44
    MARKER = COOKIE_PREFIX << 48 | 4 << 44
    """The flows that count or mark a block's packets on their way to its rule."""
    BYPASS = COOKIE_PREFIX << 48 | 6 << 44


EXACT = 2**64 - 1
NUMBER_BITS = 2**44 - 1
LISTED = EXACT & ~(Cookie.PIPELINE ^ Cookie.BLOCK) & ~NUMBER_BITS
LIST_XID = COOKIE_PREFIX << 16
"""Tells the answers to flids's requests for lists from the answers to another app's."""
COOKIE, COOKIE_AT = struct.Struct("!Q"), 8
"""In a flow-mod."""
LIST_START, LIST_ENTRY = struct.Struct("!8xHH4x"), struct.Struct("!H22xQ16x")
METER_ENTRY, METER_BAND = struct.Struct("!IH10xQ16x"), struct.Struct("!Q8x")
LONGEST_TIMEOUT = 0xFFFF
PRIORITY = {
    name: LOWEST_PRIORITY + 100 * rank
    for rank, name in enumerate(("enter", "limit", "drop", "allow", "forged", "essential"))
}
PRIORITY["count"] = PRIORITY["drop"] + 50
PRIORITY["known"] = PRIORITY["forged"] + 50
SEEN = 1 << 31
"""In register 7 of a packet that flids has handed on."""
COUNTED = 1 << 30
"""In register 7 of a packet that is on its way to a drop rule."""
FORGED = 1 << 29
"""In register 7 of a packet to which the allowlist does not apply."""
ESSENTIAL = 1 << 28
"""In register 7 of a packet to which only the operator's blocks apply."""
KNOWN = {"new_macs": 1 << 27, "dhcp_clients": 1 << 26}
"""In register 7 of a packet from a MAC address that the rule of this family lets through."""
KNOWN_CLIENT = 1 << 25
"""In register 7 of a packet from a client that the rule on a subnet lets through."""
KNOWN_FIRST = 24
"""Known MAC addresses that are sent before their rule. More would let a flood fill the switch."""
ANY_PACKET = {"pkt_mark": (0, 1 << 29)}
"""A field that no cached flow has looked at, so that Open vSwitch discards those in a rule's way.

After ``vlan-limit`` is raised, it fails to change the cached flow of a packet with three tags.
"""
FAMILIES = {
    "ipv4": (0x0800, "ipv4_src", "ipv4_dst"),
    "ipv6": (0x86DD, "ipv6_src", "ipv6_dst"),
    "arp": (0x0806, "arp_spa", "arp_tpa"),
    "nd_solicit": (0x86DD, "ipv6_src", "ipv6_nd_target"),
    "nd_advert": (0x86DD, "ipv6_nd_target", "ipv6_dst"),
}
_ICMP6 = {"eth_type": 0x86DD, "ip_proto": 58}
_UDP4, _UDP6 = ({"eth_type": kind, "ip_proto": 17} for kind in (0x0800, 0x86DD))
CLAIMED = "the claimed address"
LINK_PACKETS: dict[str, list[dict[str, Any]]] = {
    "ethernet": [{}],
    "new_macs": [{}],
    "arp_claim": [{"eth_type": 0x0806, "arp_spa": CLAIMED}],
    "nd_claim": [
        _ICMP6 | {"icmpv6_type": 136, "ipv6_nd_target": CLAIMED},
        *(_ICMP6 | {"icmpv6_type": kind, "ipv6_src": CLAIMED} for kind in (133, 134, 135)),
    ],
    "dhcp_clients": [_UDP4 | {"udp_dst": 67}],
    "dhcp_answer": [_UDP4 | {"udp_dst": 68}],
    "dhcp6_answer": [_UDP6 | {"udp_dst": 546}],
    "ra": [_ICMP6 | {"icmpv6_type": 134}],
}
"""The packets that each family stands for, where a match has no IP source to go by."""
TRANSPORTS = {6: "tcp", 17: "udp"}


class Meter(NamedTuple):
    """The packets that have reached a meter, and those of them that were over its rate."""

    reached: int
    excess: int


def block_meter(block: Block, limit: int) -> list[Message]:
    """A new meter, which counts from zero."""
    band = parser.OFPMeterBandDrop(rate=limit, burst_size=limit)
    flags = ofp.OFPMF_PKTPS | ofp.OFPMF_BURST | ofp.OFPMF_STATS
    new = parser.OFPMeterMod(OPENFLOW_13, ofp.OFPMC_ADD, flags, meter_id(block.id), [band])
    return [delete_meter(block.id), new]


def block_rule(block: Block, now: float) -> list[Message]:
    """The switch holds the timeout, so a block ends on time even without a controller.

    Open vSwitch credits a new rule with packets that it forwarded just before, so a flow above
    a drop rule takes its packets through a meter, which counts exactly. The drop needs neither.
    """
    match, meter = block.match, parser.OFPInstructionMeter(meter_id(block.id))
    seconds = min(max(1, math.ceil(block.expires - now)), LONGEST_TIMEOUT)
    # Neither a role nor an allowed source address excuses an attack on the link.
    known = KNOWN.get(match.as_rule.family, 0)
    spared = known if block.alert_id is None or match.is_on_link else ESSENTIAL
    spared |= KNOWN_CLIENT if block.known_clients else 0

    def flow(kind: int, rank: str, fields: dict[str, Any], marks: int, *steps: Any) -> Message:
        place = Table.BLOCK, PRIORITY[rank], fields | without(marks | spared)
        return add(kind | block.id, *place, list(steps), hard_timeout=seconds)

    packets = match_fields(match)
    passes = [
        flow(Cookie.MARKER, "known", packets[0] | {"eth_src": mac}, 0, mark(known))
        for mac in (block.known_macs if known else ())
    ]
    rule = passes[:KNOWN_FIRST]
    for client in block.known_clients:
        own = match.model_copy(update={"src_ip": client})
        if own.dest_network and own.dest_network.version == client.version:
            rule.append(flow(Cookie.MARKER, "known", match_fields(own)[0], 0, mark(KNOWN_CLIENT)))
    for number, fields in enumerate(packets):
        kind = Cookie.MARKER if number else Cookie.BLOCK
        if block.action == "limit":
            rule.append(flow(kind, "limit", fields, 0, meter, *then(Table.COPY)))
        else:
            rule.append(flow(kind, "drop", fields, 0))
            rule.append(flow(Cookie.MARKER, "count", fields, COUNTED, meter, mark(COUNTED)))
        if block.ignores_allowlist or match.is_on_link:
            rule.append(flow(Cookie.MARKER, "forged", fields, FORGED, mark(FORGED)))
    return rule + passes[KNOWN_FIRST:]


def without(marks: int = 0) -> dict[str, Any]:
    """Fits a packet that has none of these marks, and that flids has not yet handed on."""
    return {"reg7": (0, SEEN | marks)}


def mark(bit: int) -> Any:
    """Set one bit of register 7, and look in the table of blocks again."""
    load = parser.NXActionRegLoad(ofs_nbits=bit.bit_length() - 1 << 6, dst="reg7", value=1)
    return apply(load, parser.NXActionResubmitTable(table_id=Table.BLOCK))


def unblock_rule(block: int) -> list[Message]:
    """The meter stays, so that its last count can be read."""
    return [delete(Cookie.MARKER | block), delete(Cookie.BLOCK | block)]


def delete_meter(block: int) -> Message:
    return parser.OFPMeterMod(OPENFLOW_13, ofp.OFPMC_DELETE, 0, meter_id(block))


def delete(cookie: int) -> Message:
    return parser.OFPFlowMod(
        OPENFLOW_13,
        cookie=cookie,
        cookie_mask=EXACT,
        table_id=ofp.OFPTT_ALL,
        command=ofp.OFPFC_DELETE,
        out_port=ofp.OFPP_ANY,
        out_group=ofp.OFPG_ANY,
    )


@cache
def list_flows() -> Message:
    """Ask for the pipeline and the blocks, and for nobody else's flows."""
    request = parser.OFPFlowStatsRequest(OPENFLOW_13, cookie=Cookie.PIPELINE, cookie_mask=LISTED)
    request.xid = LIST_XID
    return request


def is_listed(cookie: int) -> bool:
    return cookie & LISTED == Cookie.PIPELINE


def is_meter_list(reply: bytes) -> bool:
    return bool(LIST_START.unpack_from(reply)[0] == ofp.OFPMP_METER)


def more_follows(reply: bytes) -> bool:
    return bool(LIST_START.unpack_from(reply)[1] & ofp.OFPMPF_REPLY_MORE)


def read_cookies(parts: Iterable[bytes]) -> Iterator[int]:
    """One for each flow in the answer to ``list_flows``."""
    for reply in parts:
        at = LIST_START.size
        while at + LIST_ENTRY.size <= len(reply):
            length, cookie = LIST_ENTRY.unpack_from(reply, at)
            if is_listed(cookie):
                yield cookie
            at += max(length, LIST_ENTRY.size)


def read_meters(parts: Iterable[bytes]) -> dict[int, Meter]:
    """The meters that have a band in the answer to ``list_meters``, by their ids."""
    found = {}
    for reply in parts:
        at = LIST_START.size
        while at + METER_ENTRY.size + METER_BAND.size <= len(reply):
            meter, length, reached = METER_ENTRY.unpack_from(reply, at)
            if length > METER_ENTRY.size:
                found[meter] = Meter(reached, *METER_BAND.unpack_from(reply, at + METER_ENTRY.size))
            at += max(length, METER_ENTRY.size)
    return found


def refused_cookie(request: bytes) -> int:
    """The cookie of the flow that an error quotes, or 0 if it quotes something else."""
    is_flow = len(request) >= COOKIE_AT + COOKIE.size and request[1] == ofp.OFPT_FLOW_MOD
    return int(COOKIE.unpack_from(request, COOKIE_AT)[0]) if is_flow else 0


@cache
def list_meters() -> Message:
    request = parser.OFPMeterStatsRequest(OPENFLOW_13, 0, ofp.OFPM_ALL)
    request.xid = LIST_XID
    return request


def list_ports() -> Message:
    return parser.OFPPortDescStatsRequest(OPENFLOW_13, 0)


def block_id(cookie: int) -> int | None:
    return cookie & NUMBER_BITS if cookie & ~NUMBER_BITS == Cookie.BLOCK else None


def meter_id(block: int) -> int:
    return FIRST_METER + block % METERS


def match_fields(match: Match) -> list[dict[str, Any]]:
    """One set for each flow that the match needs."""
    if match.encapsulation:
        outer = ENCAPSULATIONS[match.encapsulation].eth_type
        return [{"in_port": match.in_port, "eth_type": outer} | ANY_PACKET]
    link = {
        "in_port": match.in_port,
        "vlan_vid": None if match.vlan is None else (match.vlan, 0xFFF),
        "eth_src": match.src_mac,
    }
    return [
        {
            name: str(match.dest_ip) if value == CLAIMED else value
            for name, value in (link | packets).items()
            if value is not None
        }
        for packets in LINK_PACKETS.get(match.family) or [_network_fields(match)]
    ]


def _network_fields(match: Match) -> dict[str, Any]:
    eth_type, source, destination = FAMILIES[match.family]
    transport = TRANSPORTS.get(match.ip_proto or 0)
    return {
        "eth_type": eth_type,
        source: match.src_ip and str(match.src_ip),
        destination: match.destination and str(match.destination),
        "ip_proto": match.ip_proto,
        "icmpv6_type": NEIGHBOUR_DISCOVERY.get(match.family),
        f"{transport}_src": match.src_port,
        f"{transport}_dst": match.dest_port,
        "tcp_flags": None if match.tcp_flags is None else (match.tcp_flags, 0xFF),
    }


def apply(*actions: Any) -> Any:
    return parser.OFPInstructionActions(ofp.OFPIT_APPLY_ACTIONS, list(actions))


def then(table: Table, *actions: Any) -> list[Any]:
    return [*([apply(*actions)] if actions else []), parser.OFPInstructionGotoTable(table)]


def add(
    cookie: int,
    table: Table,
    priority: int,
    fields: dict[str, Any],
    instructions: list[Any],
    **options: int,
) -> Message:
    return parser.OFPFlowMod(
        OPENFLOW_13,
        cookie=cookie,
        table_id=table,
        priority=priority,
        match=parser.OFPMatch(**fields),
        instructions=instructions,
        **options,
    )
