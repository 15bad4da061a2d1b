"""Operating a site: how long an operator waits, and what the controller spends.

``python -m benchmarks.operating`` lists every command, call and view, and not only the slowest.
"""

import statistics
from collections.abc import Iterator

from benchmarks.operating import costs, interfaces
from benchmarks.operating.sites import Past, running
from benchmarks.rows import Row
from flids_core.messages.reports import ALERTS_A_REPORT

SMALL = Past(alerts=100, ended_blocks=100, rounds=20, observed=20, overrides=5), 5
LARGE = Past(1_000_000, ended_blocks=100_000, rounds=10_000, observed=20_000, overrides=400), 1000
"""A past, and the live blocks on each of six switches."""
QUICK_SECONDS = 0.3
WAITS_FOR_EDGES, LABEL_SECONDS = "flids label attack", 0.4


def waits(past: Past, live_blocks: int, repeats: int) -> dict[str, dict[str, float]]:
    with running(6, past) as site:
        site.connect_switches()
        for edge in site.switches:
            line = site.line(edge)
            for sent in range(0, live_blocks, ALERTS_A_REPORT):
                alerts = site.new_alerts(min(ALERTS_A_REPORT, live_blocks - sent))
                site.start(line.report(alerts)).result()
            site.start(line.keep_reporting())
            site.start(site.line(edge).keep_asking_for_verdicts())
        times = {
            "command": interfaces.commands(site, repeats),
            "API call": interfaces.calls(site, repeats),
            "dashboard view": interfaces.views(site, repeats),
        }
        times["page of 10,000"], worst = interfaces.longest_pages(site, repeats)
        line = site.line("edge2")
        usual = statistics.median(site.time_to_rule(line, "edge2") for _ in range(50))
        return times | {"alert to rule": {"median": usual, "worst, during those pages": worst}}


def measure() -> Iterator[Row]:
    small, large = waits(*SMALL, repeats=3), waits(*LARGE, repeats=3)

    def row(what: str, kind: str, name: str, most: float | None = None) -> Row:
        seconds = large[kind].pop(name)
        target = (f"at most {1000 * most:.0f}", seconds <= most) if most else ()
        beside = "flids, small site", 1000 * small[kind][name]
        return Row(f"A million alerts: {what}", "ms", 1000 * seconds, *beside, *target)

    for name in ("flids --help", "flids status", "flids alerts"):
        yield row(f"`{name}`", "command", name, QUICK_SECONDS)
    what = f"`{WAITS_FOR_EDGES}`, which waits for the edges"
    yield row(what, "command", WAITS_FOR_EDGES, LABEL_SECONDS)
    yield row("`flids review`, of 20,000 sources", "command", "flids review")
    yield row("the dashboard's review of them", "dashboard view", "its review")
    large["API call"].pop("GET /api/review")
    for name in list(large["alert to rule"]):
        yield row(f"alert to rule, {name}", "alert to rule", name)
    for kind, times in large.items():
        if times:
            slowest = max(times, key=times.__getitem__)
            yield row(f"{kind}, the slowest of {len(times)} ({slowest})", kind, slowest)
    yield from costs.unit_costs()
    yield from costs.round_costs()
    yield from costs.a_thousand_switches()
