"""Prints the median seconds of a new site's rounds, encrypted and in the clear, taken in turns."""

import json
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.harness.rounds import in_process
from edge_servers.learner import EdgeLearner
from edge_servers.setup import EdgeSetup
from flids_core.federation.coordinator import Coordinator
from flids_core.federation.direct import Exchange, run_round
from flids_core.federation.participant import Participant
from flids_core.site.bundles import Site
from flids_core.site.cells import Cell, default_cell
from flids_core.site.keys import PublicKeys
from flids_core.site.provisioning import provision
from flids_core.site.settings import EdgeSettings, Settings

EDGES, ROUNDS = 6, 15


def new_site(
    site: Site, cells: Sequence[Cell], *, clear: bool
) -> tuple[list[EdgeSetup], Coordinator, Exchange]:
    """A site in this process, with an edge for each of the cells, which trains as a live one."""
    edges = {
        f"edge{at + 1}": EdgeSettings(datapath_id=at + 1, copy_port=1, cell=cell)
        for at, cell in enumerate(cells)
    }
    settings, participants = Settings(edges=edges), {}
    provision(site, settings)
    setups = [EdgeSetup(folder=site.edge(name).folder, repeatable=True) for name in edges]
    for name, setup in zip(edges, setups, strict=True):
        weights, basis = setup.start.weights, setup.start.architecture.basis(setup.own.cell)
        learner = EdgeLearner(setup)
        participants[name] = Participant(
            setup.keys, settings.rounds, learner, weights, basis, clear=clear
        )
    coordinator = Coordinator(site.controller.keys(PublicKeys), settings.rounds, clear=clear)
    return setups, coordinator, in_process(participants)


def timed_rounds(site: Site, *, clear: bool) -> Callable[[], tuple[float, bytes]]:
    """Makes the site. Each call then runs a round, and gives its seconds and the model."""
    cells = [default_cell(at, EDGES) for at in range(EDGES)]
    _, coordinator, exchange = new_site(site, cells, clear=clear)

    def next_round() -> tuple[float, bytes]:
        start = time.perf_counter()
        record = run_round(coordinator, exchange)
        assert record
        assert record.outcome == "adopted", record
        assert len(record.roster) == EDGES, record
        return time.perf_counter() - start, coordinator.saved.model

    return next_round


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder, "site"))
        ways = {way: timed_rounds(site, clear=way == "clear") for way in ("encrypted", "clear")}
        seconds: dict[str, list[float]] = {way: [] for way in ways}
        for _ in range(ROUNDS):
            results = {way: next_round() for way, next_round in ways.items()}
            assert results["encrypted"][1] == results["clear"][1], "the models differ"
            for way, (taken, _) in results.items():
                seconds[way].append(taken)
    print(json.dumps({way: statistics.median(taken) for way, taken in seconds.items()}))


if __name__ == "__main__":
    main()
