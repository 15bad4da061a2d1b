"""Sends an edge's alerts and health to the controller, and holds them while it is away."""

import itertools
import logging
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import httpx
from pydantic import ValidationError

from flids_core.errors import FlidsError
from flids_core.messages.alerts import Alert
from flids_core.messages.bypasses import MOST_BYPASSES, Bypass
from flids_core.messages.probes import PROBES_A_REPORT, AddressProbe, SentProbe, SentProbes
from flids_core.messages.reports import ALERTS_A_REPORT, Binding, EdgeReport, Health
from flids_core.priority import run_promptly
from flids_core.problems import ProblemLog
from flids_core.schema import Frozen
from flids_core.site.settings import SwitchDescription
from flids_core.site.storage import read_bytes, write_atomically

log = logging.getLogger("flids")
HEARTBEAT_SECONDS = 1.0
RETRY_SECONDS = 0.25
MOST_WAITING = 10_000


class Waiting(Frozen):
    """The file of alerts that the controller has not yet taken."""

    version: Literal[1] = 1
    alerts: tuple[Alert, ...]


class Reporter:
    """The heartbeat also keeps the connection open, so that an alert waits for no handshake."""

    def __init__(self, client: httpx.Client, folder: Path) -> None:
        self.health = Health()
        self.switch: SwitchDescription | None = None
        self.bindings: tuple[Binding, ...] = ()
        """Sent when they change, and again after the controller has been away."""
        self._bindings_sent: tuple[Binding, ...] | None = None
        self.sent_probes: deque[SentProbe] = deque(maxlen=PROBES_A_REPORT)
        """Those that the controller has sent, for the detecting thread to take."""
        self._probes: deque[AddressProbe] = deque(maxlen=PROBES_A_REPORT)
        self._bypasses: deque[Bypass] = deque(maxlen=2 * MOST_BYPASSES)
        self._client = client
        self._waiting: OrderedDict[tuple[str, str], Alert] = OrderedDict()
        self._lost = 0
        self._news = threading.Condition()
        self._file = folder / "waiting-alerts.json"
        self._on_disk: tuple[Alert, ...] = ()
        self._write_problems = ProblemLog()
        if self._file.exists():
            try:
                self._on_disk = Waiting.model_validate_json(read_bytes(self._file)).alerts
            except (FlidsError, ValidationError):
                log.error("%s is damaged, so its alerts are lost.", self._file)
        self.add(self._on_disk)

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True).start()

    def add(self, alerts: Iterable[Alert]) -> None:
        with self._news:
            for alert in alerts:
                # A repeat moves to the newest end, and the stalest alert makes way.
                self._waiting.pop(key := _key(alert), None)
                self._waiting[key] = alert
                if len(self._waiting) > MOST_WAITING:
                    self._waiting.popitem(last=False)
                    self._lost += 1
                self._news.notify()

    def ask(self, probes: Iterable[AddressProbe]) -> None:
        """Each goes into one report. If that is lost, the next claim has it asked for again."""
        with self._news:
            self._probes.extend(probes)
            self._news.notify()

    def bypass(self, changes: Iterable[Bypass]) -> None:
        """Each goes into one report. If that is lost, the switch's timeout puts it right."""
        with self._news:
            self._bypasses.extend(changes)
            self._news.notify()

    def send(self) -> None:
        """One report. The newest alerts go first: only their attacks can still be stopped."""
        with self._news:
            alerts = list(itertools.islice(reversed(self._waiting.values()), ALERTS_A_REPORT))
            probes, bypasses = tuple(self._probes), tuple(self._bypasses)
            self._probes.clear()
            self._bypasses.clear()
        health = self.health.model_copy(update={"lost_alerts": self._lost})
        bindings = self.bindings
        report = EdgeReport(
            sent=time.time(),
            health=health,
            switch=self.switch,
            alerts=tuple(reversed(alerts)),
            bindings=None if bindings == self._bindings_sent else bindings,
            probes=probes,
            bypasses=bypasses,
        )
        try:
            reply = self._client.post("/reports", content=report.model_dump_json())
            reply.raise_for_status()
        except httpx.HTTPError:
            self._bindings_sent = None
            self._save()
            raise
        self._bindings_sent = bindings
        if probes:
            self.sent_probes.extend(SentProbes.model_validate_json(reply.content).sent)
        with self._news:
            for alert in alerts:
                if self._waiting.get(_key(alert)) is alert:
                    del self._waiting[_key(alert)]
        if self._on_disk:
            self._save()

    def _run(self) -> None:
        run_promptly()
        problems = ProblemLog("alerts are waiting for the controller: %s", logging.WARNING)
        is_connected = False
        while True:
            try:
                self.send()
            except httpx.HTTPError as error:
                problems.add(str(error), time.monotonic())
                is_connected = False
                time.sleep(RETRY_SECONDS)
                continue
            if not is_connected:
                log.info("reporting to the controller")
                problems.clear()
            is_connected = True
            with self._news:
                self._news.wait_for(
                    lambda: self._waiting or self._probes or self._bypasses, HEARTBEAT_SECONDS
                )

    def _save(self) -> None:
        """So that alerts outlive the edge too, should it end while the controller is away."""
        with self._news:
            alerts = tuple(self._waiting.values())
        if alerts == self._on_disk:
            return
        content = Waiting(alerts=alerts).model_dump_json().encode()
        try:
            write_atomically(self._file, content, private=True)
            self._on_disk = alerts
            self._write_problems.clear()
        except FlidsError as error:
            self._write_problems.add(str(error), time.monotonic())


def _key(alert: Alert) -> tuple[str, str]:
    return alert.id, str(alert.match)
