"""Run the benchmark's parts, or those named, and print their figures as a Markdown table."""

import argparse
import importlib
import sys
import traceback

from benchmarks.rows import ROOT, Row, peer_python
from flids_core.errors import FlidsError

PARTS: list[str] = [
    "footprint",
    "lab",
    "captures",
    "live",
    "switch",
    "operating",
    "sums",
    "rounds",
    "flower",
    "compare",
    "strategies",
    "msoinn",
]
"""Each is a module here with ``def measure() -> Iterator[Row]``."""
HEADINGS = ("What", "Unit", "flids", "Peer", "Peer's", "Ratio", "Target", "Met")
VERDICTS = {True: "yes", False: "**no**", None: ""}


def figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def ratio(row: Row) -> str:
    """The larger figure over the smaller, and which of them is flids's."""
    if not (row.flids and row.peer):
        return ""
    times = max(row.flids / row.peer, row.peer / row.flids)
    return f"{figure(times)} times {'more' if row.flids >= row.peer else 'less'}"


def show(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def show_row(row: Row) -> None:
    figures = figure(row.flids), row.peer_name or "", figure(row.peer), ratio(row)
    show(row.what, row.unit, *figures, row.target, VERDICTS[row.is_met])


def show_part(name: str) -> bool:
    """Whether it ran without a fault. One that lacks its input says so, and is no fault."""
    try:
        for row in importlib.import_module(f"benchmarks.{name}").measure():
            show_row(row)
    except FlidsError as error:
        print(f"{name} is incomplete. {error}", file=sys.stderr)
    except Exception:
        traceback.print_exc()
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--install", action="store_true", help="only install the peers")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.parts if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]}: choose from {', '.join(PARTS)}")
    if arguments.install:
        for pins in sorted(ROOT.glob("requirements/bench-*.txt")):
            peer_python(pins.stem.removeprefix("bench-"))
        return
    show(*HEADINGS)
    show(*["---"] * len(HEADINGS))
    ran = [show_part(name) for name in arguments.parts or PARTS]
    sys.exit(not all(ran))


if __name__ == "__main__":
    main()
