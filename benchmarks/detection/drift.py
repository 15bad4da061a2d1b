"""Whether a site that gets no verdict grows worse: scores before and after many rounds.

python -m benchmarks.detection.drift ROUNDS FOLDER/truth.csv...

There is an edge for each cell. Before every hundred rounds, the edges share out the captures and
watch them with the model of the moment, so that its mistakes feed back into their labels.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.detection.matching import score
from benchmarks.detection.score import summary
from benchmarks.rounds.shipped import new_site
from edge_servers.capture.files import read_capture
from edge_servers.capture.ticks import spread_over_ticks
from edge_servers.detection.detector import Detector
from edge_servers.detection.model import WindowScorer
from edge_servers.detection.pipeline import Pipeline
from edge_servers.labels.hindsight import Hindsight, labelled
from edge_servers.setup import EdgeSetup
from flids.captures.truth import TruthTable
from flids_core.federation.direct import run_round
from flids_core.site.bundles import Site
from flids_core.site.cells import CELLS

WATCH_EVERY = 100


def watch(edge: EdgeSetup, captures: list[Path]) -> None:
    scorer = WindowScorer(edge.learned() or edge.start, edge.own.cell)
    for capture in captures:
        pipeline = Pipeline(salt=0)
        hindsight = Hindsight(edge.folder, pipeline.site, sees_outages=True)
        detector = Detector(scorer, site=pipeline.site)
        detector.on_suspect = hindsight.observe
        for packets in spread_over_ticks(read_capture(capture)):
            for windows in pipeline.stream(packets):
                detector.judge(windows)
                hindsight.review()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rounds", type=int)
    parser.add_argument("truths", type=Path, nargs="+")
    arguments = parser.parse_args()
    captures = {}
    for truth in arguments.truths:
        captures |= TruthTable(truth).captures
    with tempfile.TemporaryDirectory() as folder:
        edges, coordinator, exchange = new_site(Site(Path(folder, "site")), CELLS, clear=True)
        outcomes: Counter[str] = Counter()
        for number in range(arguments.rounds):
            if number % WATCH_EVERY == 0:
                for at, edge in enumerate(edges):
                    watch(edge, list(captures)[at :: len(edges)])
            record = run_round(coordinator, exchange)
            outcomes[record.outcome if record else "no edge trained"] += 1
        sources = Counter(attack for edge in edges for _, _, attack in labelled(edge.folder))
        print(f"Rounds: {dict(outcomes)}. Sources labelled by hindsight: ", end="")
        print(f"{sources[False]} honest, {sources[True]} attackers.")
        for edge in edges:
            cell = edge.own.cell
            for when, model in ("before", edge.start), ("after", edge.learned() or edge.start):
                rows = [score(*row, model, cell) for row in captures.items()]
                print(f"{cell}, {when}: {summary(rows)}")


if __name__ == "__main__":
    main()
