"""What a window must show, beside its score, for its talker to become a suspect."""

import numpy as np

from edge_servers.capture import packet as p
from edge_servers.detection.counts import PAIR
from edge_servers.detection.evidence import Evidence
from edge_servers.detection.features import Floats
from edge_servers.kernels import Record, Records
from flids_core.messages.attack_kinds import AttackKind

# Packets a second that get nowhere. A monitor pings a dead rack faster than it connects to one.
_CRAFTED_FLOOD, _FLOOD, _PING_FLOOD = 200, 500, 2000
_BRIEF_SCAN = 12
_MULTICAST = p.IPV4_PREFIX >> 28 | 14


def may_bear_victim(talkers: Records) -> Records:
    """A quick test, which those of LAND and smurf pass."""
    last_byte, first_byte = talkers["dst_lo"] & 0xFF, talkers["dst_hi"] >> 56
    is_to_itself = talkers["src_lo"] == talkers["dst_lo"]
    is_to_group = (
        (last_byte == 0xFF) | (first_byte == 0xFF) | (talkers["dst_lo"] >> 28 == _MULTICAST)
    )
    return np.asarray((is_to_itself | is_to_group) & (talkers["src_port"] == talkers["dst_port"]))


def bears_victim(talker: Record, counts: Floats) -> bool:
    """Whether it is LAND, or a smurf's pings. Their addresses give them away, which no net sees."""
    if talker["view"] != PAIR or talker["src_port"] != talker["dst_port"]:
        return False
    seen = Evidence(talker, counts)
    is_named = seen.variant.name in (AttackKind.LAND, AttackKind.SMURF)
    return is_named and not (seen["unsolicited"] or seen["answered"] or seen["replies"])


def is_brief_scan(talker: Record, counts: Floats) -> bool:
    """A dozen ports that it never tried before, with no use made of any.

    The net waits for more, which a scan of a few chosen ports never sends, so doubt is enough.
    """
    if talker["proto"] not in (p.TCP, p.UDP) or talker["view"] != PAIR:
        return False
    seen = Evidence(talker, counts)
    total = seen.whole_window
    tried = min(total["distinct"], total["novel"], total["failed"] + total["unused"])
    if seen.proto == p.UDP:  # Calls and games try a peer's ports too, but have something to say.
        tried = min(tried, total["crafted"])
    is_scan = seen.kind.name == AttackKind.PORT_SCAN and tried >= _BRIEF_SCAN
    return is_scan and not (total["exchanges"] or total["expired"])


def floods_subnet(seen: Evidence) -> bool:
    """A subnet's talker answers only for floods. Sweeps and scans show at their source."""
    is_crafted = seen.share("crafted", "stateless") >= 0.5
    least = (
        _CRAFTED_FLOOD if is_crafted else _PING_FLOOD if seen.proto in (p.ICMP, p.ICMP6) else _FLOOD
    )
    lost = seen["failed"] + seen["unanswered"] * (seen.view == PAIR)
    return seen.kind.group == "flood" and lost >= least * max(seen["seconds"], 1)


def is_real_tunnel(talker: Record, seen: Evidence) -> bool:
    """Whether two hosts' packets are a tunnel, and so are judged only by what they carry.

    Anyone can write a tunnel's header. So the far end must answer, or have accepted the tunnel
    before. A file may hold one direction alone, and there it is enough that nothing is refused.
    """
    if seen.view != PAIR or talker["is_inner"] or not seen.usual("tunnel"):
        return False
    is_answered = seen.share("unanswered", "stateless") + seen.share("failed", "stateless") < 0.5
    is_unheard = not (talker["in_port"] or seen.level("was_refused") or seen["rejected"])
    return bool(is_answered or seen.level("usual_packets") or is_unheard)
