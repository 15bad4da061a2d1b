"""Inside the sandbox: an edge, and then NFStream, each listening at the far end of a veth pair."""

import json
import math
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from benchmarks.captures import METER
from benchmarks.captures.conversations import write_capture
from benchmarks.captures.floods import write_forged_syns
from benchmarks.harness.programs import Program, RunningController, make_site, wait_for
from benchmarks.live import FLOWS, MANY_FLOWS, MOST_LOSS, TOO_MANY_FLOWS
from benchmarks.live.sender import BURST, Sender
from benchmarks.rows import BIN
from benchmarks.sandbox import LISTENING_END, make_link
from flids_core.messages.rounds import RoundSettings
from flids_core.site.lab_settings import lab_settings

PACKETS = 4_000_000
TRIAL_SECONDS, MOST_TRIALS, IDLE_SECONDS = 4, 20, 5
TRICKLE = BURST
"""Packets a second between trials."""


def _cpu_seconds(*processes: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def _percent_over(seconds: float, process: psutil.Process) -> float:
    before = _cpu_seconds(process)
    time.sleep(seconds)
    return 100 * (_cpu_seconds(process) - before) / seconds


def _highest_rate(
    sender: Sender, received: Callable[[], int], *processes: psutil.Process
) -> dict[str, float]:
    """Start at the sender's top speed, and come down until next to nothing is lost."""
    pace = math.inf
    for _ in range(MOST_TRIALS):
        before, cpu_before = received(), _cpu_seconds(*processes)
        sent = _trial(sender, pace)
        percent = 100 * (_cpu_seconds(*processes) - cpu_before) / TRIAL_SECONDS
        kept, rate = (_settled(sender, received) - before) / sent, sent / TRIAL_SECONDS
        print(f"{rate:,.0f} packets/s: {kept:.2%} kept, {percent:.0f}% CPU", file=sys.stderr)
        if kept > 1 - MOST_LOSS:
            return {"rate": rate, "percent": percent, "is_all": pace == math.inf}
        pace = rate * min(1.05 * kept, 0.95)
    raise RuntimeError(f"packets are still lost at {rate:,.0f} a second")


def _forged_rate(folder: Path, received: Callable[[], int], *processes: psutil.Process) -> float:
    """Packets taken in for a second of processor time. The sender cannot keep a core that busy."""
    write_forged_syns(folder / "traffic.pcap", PACKETS)
    sender = Sender(folder / "traffic.pcap")
    before, cpu_before = received(), _cpu_seconds(*processes)
    _trial(sender, math.inf)
    return (_settled(sender, received) - before) / (_cpu_seconds(*processes) - cpu_before)


def _trial(sender: Sender, pace: float) -> int:
    with ThreadPoolExecutor(1, initializer=_keep_to_first_core) as thread:
        return thread.submit(sender.send, pace, TRIAL_SECONDS).result()


def _keep_to_first_core() -> None:
    """NFStream's meter keeps to the second."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def _settled(sender: Sender, received: Callable[[], int]) -> int:
    """The count, once it grows by only a trickle. NFStream updates it only as packets come."""
    before = received()
    for _ in range(60):
        sender.send(TRICKLE, 1)
        if 0 < (count := received()) - before <= 3 * TRICKLE:
            return count
        before = count
    raise RuntimeError("the count of packets does not settle")


def _edge(sender: Sender, folder: Path) -> dict[str, object]:
    site = make_site(folder / "site", lab_settings([1]), rounds=RoundSettings(limit=0))
    command = [BIN / "flids", "edge", site.edge("edge1").folder, LISTENING_END]
    with RunningController(site) as controller, Program(site, command) as edge:
        edge.expect("is detecting", 120)
        detecting, [trainer] = psutil.Process(edge.process.pid), wait_for(edge.descendants)
        wait_for(lambda: "tensorflow" in Path(f"/proc/{trainer.pid}/maps").read_text(), 120)
        wait_for(lambda: _percent_over(2, trainer) < 2, 120, "the trainer to load")

        def received() -> int:
            return int(controller.api.get("status")["edges"]["edge1"]["packets"])

        found: dict[str, object] = {
            "idle percent": _percent_over(IDLE_SECONDS, detecting),
            "idle memory": detecting.memory_info().rss / 1e6,
            "trainer": trainer.memory_info().rss / 1e6,
        }
        rates = _highest_rate(sender, received, detecting)
        found["peak"] = _peak_mb(detecting)
        for name, flows in (("crowded peak", MANY_FLOWS), ("full peak", TOO_MANY_FLOWS)):
            _sender(folder, flows).send(math.inf, 2 * TRIAL_SECONDS)
            found[name] = _peak_mb(detecting)
        _settled(sender, received)
        rates["forged"] = _forged_rate(folder, received, detecting)
        return found | {"edge": rates, "forged peak": _peak_mb(detecting)}


def _peak_mb(process: psutil.Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def _sender(folder: Path, flows: int) -> Sender:
    write_capture(folder / "traffic.pcap", PACKETS, flows)
    return Sender(folder / "traffic.pcap")


def _peer(sender: Sender, folder: Path, python: str) -> dict[str, float]:
    reports = folder / "reports.json"
    with reports.open("w") as output:
        meter = psutil.Popen([python, "-u", METER, LISTENING_END], stdout=output)

    def received() -> int:
        return int(json.loads(reports.read_text().splitlines()[-1])["packets_processed"])

    wait_for(reports.read_text)
    processes = meter, *meter.children()
    rates = _highest_rate(sender, received, *processes)
    return rates | {"forged": _forged_rate(folder, received, *processes)}


def main(folder: Path, python: str) -> None:
    make_link()
    sender = _sender(folder, FLOWS)
    print(json.dumps({**_edge(sender, folder), "peer": _peer(sender, folder, python)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
