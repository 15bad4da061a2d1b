"""What an edge posts to the controller, outside the rounds."""

from typing import Literal

from pydantic import Field, IPvAnyAddress

from flids_core.messages.alerts import Alert, Mac, SwitchPort
from flids_core.messages.bypasses import MOST_BYPASSES, Bypass
from flids_core.messages.probes import PROBES_A_REPORT, AddressProbe
from flids_core.schema import Frozen
from flids_core.site.settings import SwitchDescription

ALERTS_A_REPORT = 200
LONGEST_NET_NAME = 64
LONGEST_FAULT = 300
MOST_BINDINGS = 2048
Role = Literal["router", "dhcp_server"]


class HeldOutRates(Frozen):
    """The shares of held-out attack windows and honest windows that a model calls attacks."""

    detection: float = Field(ge=0, le=1)
    false_alarms: float = Field(ge=0, le=1)


class Health(Frozen):
    """How an edge is doing. The counts are since it started."""

    packets: int = Field(default=0, ge=0)
    missed_packets: int = Field(default=0, ge=0)
    """Copies that arrived faster than the edge could read them."""
    lost_alerts: int = Field(default=0, ge=0)
    """Alerts that no longer fitted the edge's queue while the controller was away."""
    model_round: int = Field(default=0, ge=0)
    """The round whose model is detecting; 0 for the one that the edge began with."""
    rates: HeldOutRates | None = None
    """Of that model, at this edge. None for the first model, and under differential privacy."""
    listening: bool = True
    """Whether the interface on which it gets its copies is there and up."""
    net: str | None = Field(default=None, max_length=LONGEST_NET_NAME)
    """The name of the net that it runs: its cell, or a user's own text. None until it says."""
    trainer_fault: str | None = Field(default=None, max_length=LONGEST_FAULT)
    """Why its trainer keeps dying, if it does."""


class Binding(Frozen):
    """An address, and the port of this edge's switch on which its owner is known to live."""

    address: IPvAnyAddress
    in_port: SwitchPort
    roles: frozenset[Role] = frozenset()
    mac: Mac | None = None


class EdgeReport(Frozen):
    """An edge's heartbeat, with whatever it has to tell."""

    sent: float
    """On the edge's clock, like its alerts' times, so their age needs no shared clock."""
    health: Health
    switch: SwitchDescription | None = None
    """Its bridge, if ``flids attach`` has described that."""
    alerts: tuple[Alert, ...] = Field(default=(), max_length=ALERTS_A_REPORT)
    bindings: tuple[Binding, ...] | None = Field(default=None, max_length=MOST_BINDINGS)
    """All that the edge knows, or None if they are as it last said."""
    probes: tuple[AddressProbe, ...] = Field(default=(), max_length=PROBES_A_REPORT)
    bypasses: tuple[Bypass, ...] = Field(default=(), max_length=2 * MOST_BYPASSES)
