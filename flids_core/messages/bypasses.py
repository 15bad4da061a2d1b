"""An edge can have its switch stop copying the data of a bulk transfer."""

from typing import Self

from pydantic import model_validator

from flids_core.messages.alerts import PROTOCOLS, Match
from flids_core.schema import Frozen

BYPASS_SECONDS = 5
"""The switch ends a bypass after this long, unless the edge has asked for it again."""
MOST_BYPASSES = 32
"""At one switch."""


class Bypass(Frozen):
    """One direction of one TCP connection, from one station."""

    match: Match
    is_over: bool = False

    @model_validator(mode="after")
    def _is_one_connection(self) -> Self:
        one = self.match
        named = one.in_port, one.src_mac, one.src_ip, one.dest_ip, one.src_port, one.dest_port
        if None in named or one.ip_proto != PROTOCOLS["tcp"] or one.encapsulation:
            raise ValueError("a bypass names one TCP connection, and its sender's port and MAC")
        return self
