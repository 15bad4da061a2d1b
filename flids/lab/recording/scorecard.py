"""What a recorded run showed, as ``scorecard.json`` holds it."""

from typing import Literal

from flids_core.messages.alerts import BlockAction
from flids_core.schema import Frozen

DONE = {"drop": "dropped", "limit": "limited"}


class ScoredBlock(Frozen):
    """A rule that a switch listed, and what it kept from arriving."""

    id: int
    edge: str
    action: BlockAction
    match: str
    confirmed: float
    """When the switch listed it."""
    dropped_packets: int
    """Of the attack that it is listed under. A false block has none."""
    honest_packets_dropped: int


class ClientFigures(Frozen):
    """How honest conversations fared. A figure of no conversations is None."""

    conversations: int
    answered: int
    success_rate: float | None
    median_latency_ms: float | None
    p95_latency_ms: float | None
    """Until the first answer of any kind."""
    median_response_ms: float | None
    p95_response_ms: float | None
    """Until the first data, for TCP connections that sent a request."""


class ScoredRun(Frozen):
    """What a built-in kind of traffic or a marked command sent, and what arrived."""

    kind: str
    host: str
    target: str | None
    """Of a built-in kind."""
    command: str | None
    first_packet: float | None
    last_packet: float | None
    sent_packets: int
    reached: dict[str, int]
    """The packets that arrived at each host for which they were meant."""
    first_reached: float | None
    last_reached: float | None


class ScoredAttack(ScoredRun):
    """An attack, and how soon after its first packet flids acted."""

    detected: bool
    detected_as: list[str]
    time_to_detect_ms: float | None
    blocked: bool
    action: BlockAction | None
    time_to_block_ms: float | None
    blocks: list[ScoredBlock]


class ScoredHonestRun(ScoredRun):
    """Honest traffic that the user started."""

    clients: ClientFigures


class ControllerFigures(Frozen):
    """What the controller spent. Its processor time is None where its process cannot be seen."""

    processor_seconds: float | None
    messages_from_switches: int
    messages_to_switches: int
    bytes_from_switches: int
    bytes_to_switches: int
    packet_ins: int
    packet_outs: int
    flow_mods: int


class RunTimeline(Frozen):
    """Totals for each step of time since the recording began."""

    step_seconds: float
    attack_packets_sent: list[int]
    attack_packets_reached: list[int]
    honest_answered: list[int]
    honest_unanswered: list[int]
    controller_processor_seconds: list[float]
    openflow_messages: list[float]


class Scorecard(Frozen):
    """Times without a unit in their name are seconds since 1970."""

    version: Literal[1] = 1
    command: str
    started: float
    seconds: float
    packets: int
    missed_packets: int
    """Those that the recorder was too slow for. Counts are exact only if there are none."""
    stopped_by: str | None
    attacks: list[ScoredAttack]
    false_blocks: int
    false_block_rules: list[ScoredBlock]
    honest_runs: list[ScoredHonestRun]
    honest_clients: ClientFigures
    honest_clients_during_attacks: ClientFigures
    honest_clients_by_host: dict[str, ClientFigures]
    controller: ControllerFigures
    timeline: RunTimeline
