"""The flows that take a bulk transfer's data past the copying, though not past the blocks."""

import zlib
from collections.abc import Iterable, Iterator

from flids_core.messages.bypasses import BYPASS_SECONDS, Bypass
from flids_core.site.settings import EdgeSettings
from ryu_apps.openflow import flows
from ryu_apps.openflow.pipeline import hand_on
from ryu_apps.openflow.tables import Table

PRIORITY = 3
DATA_FLAGS = 0x10, 0x37
"""ACK without FIN, SYN, RST or URG. Were PSH a second flow, the switch would reorder segments."""
MOST_A_SECOND = 200
"""For a whole site. A transfer that gets no bypass is copied, and nothing worse."""


class BypassFlows:
    """The switch holds each one's timeout, so nothing is kept here."""

    def __init__(self) -> None:
        self._spent_until = 0.0

    def changes(
        self, edge: EdgeSettings, asked: Iterable[Bypass], now: float
    ) -> Iterator[flows.Message]:
        for bypass in asked:
            cookie = flows.Cookie.BYPASS | zlib.crc32(bypass.match.model_dump_json().encode())
            if bypass.is_over:
                yield flows.delete(cookie)
            elif self._spent_until < now + 1:
                self._spent_until = max(self._spent_until, now) + 1 / MOST_A_SECOND
                fields = flows.match_fields(bypass.match)[0] | {"tcp_flags": DATA_FLAGS}
                steps = [flows.apply(*hand_on(edge))]
                yield flows.add(
                    cookie, Table.COPY, PRIORITY, fields, steps, hard_timeout=BYPASS_SECONDS
                )
