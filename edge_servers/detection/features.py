"""The net's input. The encoding is fixed, so every edge has the same without sharing a row."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_servers.capture import packet as p
from edge_servers.detection.counts import COLUMN, SOURCE, STEPS, TARGET
from edge_servers.detection.usage import OVERLOAD, SLACK, SURGE, most_flows
from edge_servers.kernels import Records

__all__ = ["FEATURES", "RETIRED", "STEPS", "VERSION", "encode"]

VERSION = 4
"""Raise it when features are added. They go at the end, so an older model reads the first ones."""
EARLIER_WIDTHS = {1: 60, 2: 66, 3: 76}
"""The earlier versions whose features are the first of these, and how many each has."""

Floats = NDArray[np.float32]


class Amount(NamedTuple):
    """A count, or one count over another, on a log scale that puts ``large`` at 1."""

    of: str
    large: float
    per: str | None = None


_KINDS = {
    "source": ("view", SOURCE),
    "target": ("view", TARGET),
    "tcp": ("proto", p.TCP),
    "udp": ("proto", p.UDP),
    "arp": ("proto", p.ARP),
}
_AMOUNTS = (
    *(Amount(name, 50) for name in ("opened", "failed")),
    *(Amount(name, 15) for name in ("slow", "denied", "delayed")),
    Amount("stateless", 200),
    Amount("seconds", 5),
    *(Amount(name, 500, "seconds") for name in ("opened", "stateless")),
    Amount("held", 200, "seconds"),
    Amount("stateless_bytes", 1500, "stateless"),
    Amount("established_bytes", 1500, "established"),
    Amount("established", 200, "events"),
    Amount("reply_bytes", 1e5, "events"),
    Amount("exchanges", 10, "opened"),
)
# Summed from the start of the window.
_TOTALS = (
    *(Amount(name, 50) for name in ("opened", "failed", "distinct", "slow")),
    *(Amount(name, 30) for name in ("denied", "delayed")),
    Amount("unanswered", 200),
)
_SHARES = {
    "opened": (
        *(
            "failed",
            "unsolicited",
            "midstream",
            "resumed",
            "answered",
            "refused",
            "expired",
            "completed",
        ),
        *("aborted", "served", "banners", "closed", "unused", "distinct", "adjacent", "same_port"),
        *("same_source_port", "to_service", "to_login", "from_service", "to_group"),
    ),
    "stateless": (
        "unanswered",
        "rejected",
        "out_of_turn",
        "numbered",
        "same_size",
        "fragments",
        "replies",
        "from_https",
    ),
    "exchanges": ("denied", "delayed"),
    "events": ("slow", "stalled"),
}
_SHARE_PAIRS = [(part, whole) for whole, parts in _SHARES.items() for part in parts]
# A step's rate, without repeated SYNs, over the usual one; or 0 where the site's tables hold none.
_SURGES = (
    ("opened", "usual_flows", "usual_packets"),
    ("stateless", "usual_packets", "usual_packets"),
    ("stateless", "service_packets", "service_packets"),
)
_GATED = (*(f"log_{count}_over_{usual}" for count, usual, _ in _SURGES), "is_outage")
_PAST = (*(f"log_surge_over_{usual}" for _, usual, _ in _SURGES), "is_down")
_SENDERS_SHARES = ("crafted", "arranged")

FEATURES = (
    *(f"is_{name}" for name in _KINDS),
    *(f"log_{of}_per_{per}" if per else f"log_{of}" for of, _, per in _AMOUNTS),
    *(f"log_total_{amount.of}" for amount in _TOTALS),
    *(f"{part}_of_{whole}" for part, whole in _SHARE_PAIRS),
    *(*_GATED, "is_harm", "repeated_of_opened"),
    *("log_new_requests_per_seconds", "log_new_queries_per_seconds", "log_total_new_queries"),
    *("log_total_harmful_requests", "log_harmful_waited_per_seconds", "same_of_harmful_requests"),
    *("is_harmful_crowd", "log_total_refused_flood", "log_total_overload", "log_total_guessed"),
    *_PAST,
    *(f"{part}_of_stateless" for part in _SENDERS_SHARES),
)
RETIRED = (
    *("to_login_of_opened", "from_service_of_opened"),
    *("numbered_of_stateless", "from_https_of_stateless", *_GATED),
)
"""Kept for earlier detectors. The starter gives them no weight: they rest on lists of ports, on
payloads that a sender may write to be excused, or on a fixed bound."""

_SHORTEST_SECONDS, _LARGEST = 0.002, 2.0
_AMOUNT_COLUMNS = [COLUMN[amount.of] for amount in _AMOUNTS]
_RATIOS = [position for position, amount in enumerate(_AMOUNTS) if amount.per]
_DIVISORS = [COLUMN[amount.per] for amount in _AMOUNTS if amount.per]
_FLOORS = np.where(np.equal(_DIVISORS, COLUMN["seconds"]), _SHORTEST_SECONDS, 1).astype("f4")
_TOTAL_COLUMNS = [COLUMN[amount.of] for amount in _TOTALS]
_SCALES = np.array([1 / np.log1p(amount.large) for amount in (*_AMOUNTS, *_TOTALS)], "f4")
_PARTS, _WHOLES = ([COLUMN[name] for name in names] for names in zip(*_SHARE_PAIRS, strict=True))
_SURGE_COUNTS, _SURGE_USUALS, _SURGE_KNOWN = (
    [COLUMN[name] for name in names] for names in zip(*_SURGES, strict=True)
)
_SENDERS_PARTS = [COLUMN[name] for name in _SENDERS_SHARES]
_LARGE_SURGE = 30
_LARGE_LOADS = np.log1p(np.array([500, 2000, 500, 30, 10, 1, 1, 500, 500, 15], "f4"))[:, None, None]
_FASTER_THAN_VIDEO = 1000


def encode(talkers: Records, counts: Floats) -> Floats:
    """Windows of counts as windows of features, from 0 to 2. A step with no events is all zero."""
    # Counts come first here, so that each operation runs over long rows.
    columns = np.ascontiguousarray(counts.transpose(2, 1, 0))
    kinds = np.array([talkers[field] == value for field, value in _KINDS.values()])
    kinds = kinds[:, None] & (columns[COLUMN["events"]] > 0)
    amounts = np.concatenate([columns[_AMOUNT_COLUMNS], columns[_TOTAL_COLUMNS].cumsum(axis=1)])
    amounts[_RATIOS] /= np.maximum(columns[_DIVISORS], _FLOORS[:, None, None])
    amounts = np.minimum(np.log(1 + np.maximum(amounts, 0)) * _SCALES[:, None, None], _LARGEST)
    shares = np.clip(columns[_PARTS] / np.maximum(columns[_WHOLES], 1), 0, 1)
    is_udp, is_target = talkers["proto"] == p.UDP, talkers["view"] == TARGET
    earlier, past = _site(columns)
    senders = np.minimum(columns[_SENDERS_PARTS] / np.maximum(columns[COLUMN["stateless"]], 1), 1)
    site = earlier, _loads(columns, is_udp, is_target), past, senders
    features = np.concatenate([kinds, amounts, shares, *site], dtype=np.float32)
    return np.ascontiguousarray(features.transpose(2, 1, 0))


def padded(x: NDArray[Any]) -> NDArray[Any]:
    """Windows of an earlier version's features, with zeros for those that it lacks.

    A sender's past is taken from the features that held it then.
    """
    wide = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, len(FEATURES) - x.shape[-1])])
    for earlier, later in zip(map(FEATURES.index, _GATED), map(FEATURES.index, _PAST), strict=True):
        wide[..., later] = wide[..., later if later < x.shape[-1] else earlier]
    return wide


def _site(columns: Floats) -> tuple[Floats, Floats]:
    """What the site's tables add, in version 2 and in version 4.

    With empty tables it is all zero, but for repeated SYNs.
    """
    offered = np.maximum(columns[_SURGE_COUNTS] - columns[COLUMN["repeated"]], 0)
    rates = offered / np.maximum(columns[COLUMN["seconds"]], _SHORTEST_SECONDS)
    surges = np.log1p(rates / (columns[_SURGE_USUALS] + 1)) / np.log1p(_LARGE_SURGE)
    surges = np.minimum(surges, _LARGEST) * (columns[_SURGE_KNOWN] > 0)
    outage = columns[COLUMN["outage"]] * (columns[COLUMN["usual_packets"]] > 0)
    repeated = columns[COLUMN["repeated"]] / np.maximum(columns[COLUMN["opened"]], 1)
    past = np.concatenate([surges, [outage]])
    # Version 2 hides the past of a sender whose flows surge, and are neither answered nor refused.
    most = most_flows(columns[COLUMN["usual_flows"]])
    is_surge = rates[0] > np.where(outage > 0, SURGE * most, most)
    is_failing = columns[COLUMN["failed"]] > columns[COLUMN["opened"]] / 2
    is_silent = is_failing & (columns[COLUMN["refused"]].sum(axis=0) == 0)
    gated = past * ~(is_surge & is_silent)
    return np.concatenate([gated, [columns[COLUMN["harm"]], np.minimum(repeated, 1)]]), past


def _loads(columns: Floats, is_udp: NDArray[np.bool_], is_target: NDArray[np.bool_]) -> Floats:
    """Loads that the receiver shows to be unwelcome. No sender can write its way out of these."""

    def count(name: str) -> Floats:
        return columns[COLUMN[name]]  # type: ignore[no-any-return]

    seconds = np.maximum(count("seconds"), _SHORTEST_SECONDS)
    new = count("requests") * count("newcomer")
    queries, harm = new * is_udp, count("harm") * count("newcomer")
    own_harm = harm * ~is_target * (new > 0)
    rate, usual = count("stateless") / seconds, count("service_packets")
    is_refused = is_udp & (rate >= _FASTER_THAN_VIDEO) & (count("was_served") == 0)
    is_overload = is_udp & (usual > 0) & (rate >= OVERLOAD * np.maximum(usual, SLACK))
    loads = [
        new / seconds,
        queries / seconds,
        queries.cumsum(axis=0),
        new.cumsum(axis=0) * own_harm,
        count("waited") / seconds * own_harm,
        np.minimum(count("same_request") / np.maximum(new, 1), 1) * own_harm,
        harm * is_target * is_udp,
        count("rejected").cumsum(axis=0) * is_refused,
        count("unanswered").cumsum(axis=0) * is_overload,
        count("guessed").cumsum(axis=0),
    ]
    scaled = np.minimum(np.log1p(loads) / _LARGE_LOADS, _LARGEST)
    return np.asarray(scaled * (count("events") > 0))
