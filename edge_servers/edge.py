"""An edge's detecting process. Training runs in another, so detection never waits for it."""

import gc
import logging
import os
import signal
import time
from collections.abc import Sequence
from pathlib import Path

from edge_servers.bypassing import Bypasses
from edge_servers.capture.ring import Ring
from edge_servers.detection.detector import Detector
from edge_servers.detection.model import WindowScorer
from edge_servers.detection.pipeline import Pipeline
from edge_servers.detection.site_memory import SiteMemory
from edge_servers.examples import Examples
from edge_servers.header_samples import HeaderSamples
from edge_servers.labels.hindsight import Hindsight
from edge_servers.labels.history import History
from edge_servers.labels.onset import SCHEDULED, Onset, label_windows
from edge_servers.link.inquiries import Inquiries
from edge_servers.link.watch import LinkWatch
from edge_servers.reporter import Reporter
from edge_servers.schedule import Schedule
from edge_servers.setup import EdgeSetup, start_logging
from edge_servers.supervisor import Supervisor
from flids_core.messages.alerts import Alert
from flids_core.messages.reports import LONGEST_NET_NAME, Health
from flids_core.priority import run_promptly
from flids_core.site.storage import held

log = logging.getLogger("flids")
IDLE_SECONDS = 0.1
UPKEEP_SECONDS = 0.5
BINDINGS_SECONDS = 2.0


class Edge:
    """Reads the copied packets, judges them and reports the alerts."""

    def __init__(self, setup: EdgeSetup, ring: Ring, schedule: Schedule | None) -> None:
        self._setup, self._ring, self._schedule = setup, ring, schedule
        self._site, self._uplinks = SiteMemory(setup.folder), frozenset(setup.own.uplinks)
        self._site.learn_only_from_labels(bool(schedule and setup.site.training.warm_up_rounds))
        self._pipeline = Pipeline(site=self._site)
        scorer = WindowScorer(setup.start, setup.own.cell)
        self._detector = Detector(scorer, self._uplinks, self._site)
        sees_outages = "is_outage" in setup.start.metadata["features"]
        self._hindsight = Hindsight(setup.folder, self._site, sees_outages)
        self._detector.on_suspect = self._hindsight.observe
        self._examples = Examples(setup.folder) if schedule else None  # nothing else labels
        self._history = History(setup.folder)
        self._reporter = Reporter(setup.client(), setup.folder)
        self._samples = HeaderSamples(ring, setup.bundle.evidence_folder)
        self._reporter.switch = setup.switch
        inquiries = Inquiries(setup.own.datapath_id, self._reporter.ask)
        self._link = LinkWatch(self._site, setup.site.blocks, self._uplinks, inquiries)
        self._bypasses = Bypasses(self._reporter.bypass)
        self._packets = self._missed = self._model_round = self._model_stamp = 0
        self._supervisor, self._bindings_due = Supervisor(setup), 0.0
        self._is_listening, self._rates = True, None
        self._net = setup.start.architecture.nets[setup.own.cell][:LONGEST_NET_NAME]
        self._reporter.health = Health(net=self._net)

    def run(self) -> None:
        self._take_new_model()
        self._watch(0)  # This loads the kernels, or compiles them.
        gc.freeze()
        self._reporter.start()
        run_promptly()
        print(f"{self._setup.keys.name} is detecting", flush=True)
        while True:
            self._take_new_model()
            self._supervisor.tick(time.monotonic())
            self._follow_interface()
            self._report_bindings()
            self._hindsight.review()
            self._reporter.health = Health(
                packets=self._packets,
                missed_packets=self._missed,
                model_round=self._model_round,
                rates=self._rates,
                listening=self._is_listening,
                net=self._net,
                trainer_fault=self._supervisor.fault,
            )
            until = time.monotonic() + UPKEEP_SECONDS
            while time.monotonic() < until:
                self._watch(IDLE_SECONDS)

    def _watch(self, timeout: float) -> None:
        packets = self._ring.read(timeout)
        missed = self._ring.missed()
        self._packets += len(packets) - int(packets["is_inner"].sum())
        self._missed += missed
        if self._schedule and len(packets):
            self._schedule.label(packets)
        is_gap = missed > 0 or not self._is_listening
        while self._reporter.sent_probes:
            self._link.on_sent([self._reporter.sent_probes.popleft()], time.time())
        if alerts := self._link.feed(packets, now=time.time(), missed=is_gap):
            self._report(alerts)
        packets = self._bypasses.feed(packets, time.time())
        windows = self._pipeline.feed(packets, now=time.time(), missed=is_gap)
        if len(windows):
            self._report(
                [
                    one.model_copy(
                        update={"known_clients": self._pipeline.known_clients(one.match)}
                    )
                    for one in self._detector.judge(windows)
                ]
            )
            if self._examples:
                # A user's attack need not show the signs that the lab's own do.
                onset = Onset() if self._schedule and self._schedule.has_marks else SCHEDULED
                self._examples.add(windows.x, label_windows(windows, onset))
            self._history.add(windows, self._detector.score)
        self._samples.take()

    def _report(self, alerts: Sequence[Alert]) -> None:
        self._reporter.add(alerts)
        self._samples.want(alerts)

    def _report_bindings(self) -> None:
        if time.monotonic() >= self._bindings_due:
            self._reporter.bindings = self._site.bindings(self._uplinks)
            self._bindings_due = time.monotonic() + BINDINGS_SECONDS

    def _follow_interface(self) -> None:
        was_listening, self._is_listening = self._is_listening, self._ring.follow_interface()
        if self._is_listening != was_listening:
            news = "is back" if self._is_listening else "is down or gone: waiting for it"
            log.warning("%s %s", self._ring.interface, news)

    def _take_new_model(self) -> None:
        file = self._setup.learned_file
        stamp = file.stat().st_mtime_ns if file.exists() else 0
        if stamp == self._model_stamp:
            return
        self._model_stamp = stamp
        model = self._setup.learned()
        if model and model.metadata["round"] >= self._setup.site.training.warm_up_rounds:
            self._detector.score = WindowScorer(model, self._setup.own.cell)
            self._site.learn_only_from_labels(False)
            self._model_round, self._rates = model.metadata["round"], model.metadata["rates"]
            log.info("detecting with the model of round %d", self._model_round)


def _stop(*_: object) -> None:
    """Every file is whole at all times, and the trainer ends with this process."""
    log.info("stopped")
    os._exit(0)


def run_edge(setup: EdgeSetup, interface: str, schedule: Path | None) -> None:
    start_logging()
    signal.signal(signal.SIGTERM, _stop)
    with held(setup.folder, "An edge"):
        setup.bundle.tls(server=False)  # A damaged folder is told before a missing interface.
        with Ring(interface, setup.own.copy_address) as ring:
            Edge(setup, ring, Schedule(schedule) if schedule else None).run()
