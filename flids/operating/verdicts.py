"""Verdicts at the command line: reading the operator's words, and saying what came of them."""

import re
import time
from datetime import datetime
from ipaddress import ip_address
from typing import Any

from flids.operating.client import Operator
from flids_core.errors import FlidsError
from flids_core.messages.alerts import PROTOCOLS, Match
from flids_core.messages.verdicts import OnAlert, OnTalker

ANSWER_SECONDS = 4.0
"""An edge answers at once, unless its trainer is starting or is short of processor time."""
FIRST_PAUSE, LONGEST_PAUSE = 0.01, 0.2
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def length(text: str) -> float | None:
    """The seconds in a text such as ``5m``, if it is one."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", text.strip().lower())
    return float(found[1]) * _UNITS[found[2]] if found else None


def moment(text: str, now: float) -> float:
    if (ago := length(text)) is not None:
        return max(now - ago, 0)
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except ValueError:
        raise FlidsError(
            f"{text!r} is no time: give how long ago, as in 90s or 5m, or 2030-01-31T14:05:00."
        ) from None


def clock(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).isoformat(timespec="seconds")


def talker(source: str | None, dest: str | None, protocol: str | None, port: int | None) -> Match:
    if not source and not dest:
        raise FlidsError("Name an alert, or a talker with --source, --dest or both.")
    if port is not None and protocol not in ("tcp", "udp"):
        raise FlidsError("--port needs --protocol tcp or --protocol udp.")
    try:
        ends = [ip_address(end) if end else None for end in (source, dest)]
    except ValueError as error:
        raise FlidsError(f"{error}: give addresses, not names.") from None
    fields: dict[str, Any] = {"src_ip": ends[0], "dest_ip": ends[1], "dest_port": port}
    fields["family"] = "ipv6" if any(end and end.version == 6 for end in ends) else "ipv4"
    fields |= (
        {"family": "arp"} if protocol == "arp" else {"ip_proto": PROTOCOLS.get(protocol or "")}
    )
    return Match(**fields)


def give(operator: Operator, word: OnAlert | OnTalker) -> dict[str, Any]:
    """Waits for the edges that are up, since a verdict that fits no window teaches nothing."""
    verdict: dict[str, Any] = operator.send("POST", "verdicts", word.model_dump(mode="json"))
    deadline, pause = time.monotonic() + ANSWER_SECONDS, FIRST_PAUSE
    edges = operator.get("status")["edges"]
    awaited = [edge for edge in verdict["windows"] if edges[edge]["state"] == "reporting"]
    while None in map(verdict["windows"].get, awaited) and time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(1.5 * pause, LONGEST_PAUSE)
        verdict |= next((v for v in operator.get("verdicts") if v["id"] == verdict["id"]), {})
    return verdict


def line(verdict: dict[str, Any]) -> str:
    subject = str(Match(**verdict["match"]))
    if verdict["alert_id"]:
        subject = f"alert {verdict['alert_id']} ({subject})"
    else:
        subject += f" from {clock(verdict['start'])} to {clock(verdict['end'])}"
    return (
        f"Verdict {verdict['id']}: {subject} is {'an attack' if verdict['attack'] else 'benign'}."
    )


def effect(verdict: dict[str, Any]) -> str:
    windows = verdict["windows"]
    found = ", ".join(f"{count} at {edge}" for edge, count in windows.items() if count)
    silent = ", ".join(edge for edge, count in windows.items() if count is None)
    words = [f"Windows to learn from: {found}."] if found else []
    if silent:
        words.append(f"Not yet fetched by {silent}.")
    elif not found:
        words.append("It fits no window that an edge has kept, so it teaches nothing yet.")
        if verdict["attack"] and not verdict["alert_id"]:
            words.append("An attack on one host needs both --source and --dest.")
    return " ".join(words)
