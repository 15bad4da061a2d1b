"""A lab's scorecard, in the terminal and as a page with a timeline."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from flids.lab.recording.scorecard import DONE, ClientFigures, Scorecard, ScoredAttack, ScoredRun
from flids.reports import page, terminal
from flids.reports.charts import Chart, draw
from flids.reports.summary import ReportTable, percent

BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#999999"
WIDTH, MOST_LABELLED_ROWS = 10.5, 40
LEFT_MARGIN, RIGHT_MARGIN = 0.17, 0.84
"""The same for every chart, so that their times line up."""


def show(card: Scorecard, folder: Path) -> None:
    terminal.show(["", *about(card)], report_tables(card))
    print(f"\nSaved the traffic, its truth and this scorecard in {folder}.")


def write_page(card: Scorecard, path: Path) -> None:
    page.write_page(
        "scorecard.html",
        path,
        title="Lab scorecard",
        about=about(card),
        charts=_charts(card),
        report_tables=report_tables(card),
        by_host=_clients("Honest clients by host", card.honest_clients_by_host),
        command=card.command,
    )


def about(card: Scorecard) -> list[str]:
    found, blocked = (
        sum(getattr(one, done) for one in card.attacks) for done in ("detected", "blocked")
    )
    began = datetime.fromtimestamp(card.started, UTC)
    lines = [
        f"Recorded {card.packets:,} packets in {card.seconds:.1f} s, from {began:%F %T} UTC.",
        f"Attacks: {len(card.attacks)}. Found: {found}. Blocked: {blocked}."
        f" False blocks: {card.false_blocks}.",
    ]
    if card.stopped_by:
        lines.append(f"The recording stopped early, as {card.stopped_by}. Nothing later is scored.")
    if card.missed_packets:
        lines.append(f"The recorder missed {card.missed_packets:,} packets, so counts are too low.")
    return lines


def report_tables(card: Scorecard) -> list[ReportTable]:
    attacks = ReportTable(
        "Attacks",
        ["Attack", "From", "Response", "Detect", "Block", "Sent", "Reached"],
        [
            [
                *(one.kind, one.host, _response(one)),
                *(_ms(one.time_to_detect_ms, 0), _ms(one.time_to_block_ms, 0)),
                *(f"{one.sent_packets:,}", _reached(one)),
            ]
            for one in card.attacks
        ],
        "Times run from the attack's first packet. The last two columns count packets.",
        labels=3,
    )
    false_blocks = ReportTable(
        "False blocks",
        ["Edge", "Rule", "At", "Honest packets dropped"],
        [
            [
                *(one.edge, f"{one.action} {one.match}", f"{one.confirmed - card.started:.1f} s"),
                f"{one.honest_packets_dropped:,}",
            ]
            for one in card.false_block_rules
        ],
        labels=2,
    )
    groups = {"All": card.honest_clients, "During attacks": card.honest_clients_during_attacks}
    for number, one in enumerate(card.honest_runs, start=1):
        groups[f"{number}. {one.kind} from {one.host}"] = one.clients
    cost = card.controller
    seconds = "n/a" if cost.processor_seconds is None else f"{cost.processor_seconds:.2f} s"
    controller = ReportTable(
        "The controller",
        ["OpenFlow", "Messages", "Bytes"],
        [
            ["From switches", f"{cost.messages_from_switches:,}", f"{cost.bytes_from_switches:,}"],
            ["To switches", f"{cost.messages_to_switches:,}", f"{cost.bytes_to_switches:,}"],
        ],
        f"Packet-ins: {cost.packet_ins:,}. Packet-outs: {cost.packet_outs:,}."
        f" Flow-mods: {cost.flow_mods:,}. Processor time: {seconds}.",
    )
    tables = attacks, false_blocks, _clients("Honest clients", groups), controller
    return [table for table in tables if table.rows]


def _clients(title: str, groups: dict[str, ClientFigures]) -> ReportTable:
    return ReportTable(
        title,
        ["Clients", "Conversations", "Answered", "Median", "95th pct"],
        [
            [
                *(name, f"{one.conversations:,}", percent(one.success_rate)),
                *(_ms(one.median_latency_ms, 1), _ms(one.p95_latency_ms, 1)),
            ]
            for name, one in groups.items()
        ],
        "The times are latencies, until the first answer reached the client.",
    )


def _response(attack: ScoredAttack) -> str:
    if attack.action:
        return DONE[attack.action]
    return "found only" if attack.detected else "missed" if attack.sent_packets else "sent nothing"


def _reached(run: ScoredRun) -> str:
    if len(run.reached) > 2:
        return f"{len(run.reached)} hosts: {sum(run.reached.values()):,}"
    return ", ".join(f"{host}: {count:,}" for host, count in run.reached.items()) or "0"


def _ms(value: float | None, decimals: int) -> str:
    return "n/a" if value is None else f"{value:,.{decimals}f} ms"


def _charts(card: Scorecard) -> list[Chart]:
    line, runs = card.timeline, [*card.attacks, *card.honest_runs]

    def finish(axes: Axes, height: float) -> None:
        axes.set(xlim=(0, max(card.seconds, line.step_seconds)), xlabel="Seconds")
        axes.set_axisbelow(True)
        if axes.get_legend_handles_labels()[1]:
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        axes.set_position((LEFT_MARGIN, 0.5 / height, RIGHT_MARGIN - LEFT_MARGIN, 1 - 0.6 / height))

    def rates(title: str, *series: tuple[str, Sequence[float], str]) -> Chart:
        def plot(axes: Axes) -> None:
            for label, totals, colour in series:
                edges = line.step_seconds * np.arange(len(totals) + 1)
                rate = np.divide(totals, line.step_seconds)
                axes.stairs(rate, edges, label=label, color=colour, lw=1.5)
            axes.set_ylim(bottom=0)
            finish(axes, 1.9)

        return draw(title, plot, width=WIDTH, height=1.9)

    height = 1.4 + 0.25 * min(len(runs), MOST_LABELLED_ROWS)

    def plot_runs(axes: Axes) -> None:
        _runs(axes, card, runs)
        finish(axes, height)

    return [
        draw("Timeline", plot_runs, width=WIDTH, height=height),
        rates(
            "Attack packets a second",
            ("Sent", line.attack_packets_sent, GREY),
            ("Reached", line.attack_packets_reached, RED),
        ),
        rates(
            "Honest conversations a second",
            ("Answered", line.honest_answered, GREEN),
            ("Unanswered", line.honest_unanswered, RED),
        ),
        rates("OpenFlow messages a second", ("Both ways", line.openflow_messages, BLUE)),
        rates(
            "The controller's share of a core", ("Used", line.controller_processor_seconds, BLUE)
        ),
    ]


def _runs(axes: Axes, card: Scorecard, runs: Sequence[ScoredRun]) -> None:
    labelled = set()

    def once(label: str) -> str | None:
        is_new = label not in labelled
        labelled.add(label)
        return label if is_new else None

    for row, run in enumerate(runs):
        if run.first_packet is None or run.last_packet is None:
            continue
        start, length = run.first_packet - card.started, run.last_packet - run.first_packet
        kind, colour = ("Attack", ORANGE) if isinstance(run, ScoredAttack) else ("Honest", GREEN)
        axes.barh(row, length, 0.5, start, color=colour, ec=colour, label=once(kind), zorder=2)
        if isinstance(run, ScoredAttack):
            for label, delay, marker, colour in (
                ("Detected", run.time_to_detect_ms, "o", BLUE),
                ("Blocked", run.time_to_block_ms, "x", "black"),
            ):
                if delay is not None:
                    axes.plot(start + delay / 1000, row, marker, color=colour, label=once(label))
    for block in card.false_block_rules:
        axes.axvline(block.confirmed - card.started, color=RED, ls="--", label=once("False block"))
    named = runs if len(runs) <= MOST_LABELLED_ROWS else []
    axes.set_yticks(range(len(named)), [f"{run.host} {run.kind[:16]}" for run in named])
    axes.set_ylim(max(len(runs), 1) - 0.5, -0.5)
