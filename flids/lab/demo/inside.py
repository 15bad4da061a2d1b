"""The demo, inside the sandbox."""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from threading import Event
from typing import cast

from rich.console import Console

from edge_servers.setup import EdgeSetup
from flids.lab import sandbox
from flids.lab.datapath import Datapath
from flids.lab.demo import baseline
from flids.lab.demo.result import AttackResult, DemoResult
from flids.lab.demo.scenario import Scenario, Trial, is_aimed_at, start
from flids.lab.demo.topology import six_switches
from flids.lab.hosts import RUN
from flids.lab.launch import running_controller
from flids.lab.network import Lab
from flids.lab.programs import start_parent, without_training
from flids.lab.recording.costs import ControllerCosts
from flids.lab.recording.folder import RecordingFolder
from flids.lab.recording.inside import recording
from flids.lab.recording.results import write_results
from flids.lab.recording.scorecard import DONE, Scorecard
from flids.lab.traffic.run import TrafficRun
from flids.operating.client import Operator
from flids_core.errors import FlidsError, one_line_errors
from flids_core.messages.alerts import Alert
from flids_core.messages.blocks import Block
from flids_core.messages.rounds import RoundRecord, RoundSettings
from flids_core.site.bundles import Site
from flids_core.site.lab_settings import lab_settings
from flids_core.site.provisioning import provision
from flids_core.site.settings import TrainingSettings

ROUNDS = 21
LESSON_SECONDS = 22
SETTINGS = lab_settings().model_copy(
    update={
        "rounds": RoundSettings(interval=0, limit=ROUNDS, grace=120, share_floor=0.5),
        "training": TrainingSettings(steps=60, learning_rate=5e-3, warm_up_rounds=ROUNDS - 2),
    }
)
CONTROL_GAP_SECONDS, TRIAL_GAP_SECONDS = 0.4, 0.6
PATIENCE_SECONDS = 600
BLANK = RUN / "blank.flids"
EVERYTHING = 10_000


class Demo:
    """The demo's steps, told on the console as they happen."""

    def __init__(
        self, site: Site, seed: int, net: str | None, datapath: Datapath, console: Console
    ) -> None:
        self._began, self._seed = time.monotonic(), seed
        self._say = partial(console.print, highlight=False, soft_wrap=True)
        self._say(
            f"[bold]Starting the lab:[/] six switches on the {datapath} datapath, six edges,"
            " 18 hosts and a blank model."
        )
        self._lab = Lab(six_switches(), site, seed=seed, datapath=datapath, chatter=False)
        self._blank = baseline.start_job("save_blank", BLANK, seed, *([net] if net else []))
        self._lab.await_controller(PATIENCE_SECONDS)
        self._operator, self._scenario = Operator(site), Scenario(self._lab, seed)
        self._rounds: list[RoundRecord] = []
        self._shown_blocks: set[int] = set()

    def run(self, folder: RecordingFolder, costs: ControllerCosts) -> DemoResult:
        trials = self._scenario.trials
        self._say(
            "\n[bold]Recording the test attacks[/] while nothing stops them, to compare later."
        )
        with baseline.recording(self._lab) as recorded:
            controls = self._attack(as_control=True)
        self._blank.result()
        with without_training():
            self._lab.start_edges(BLANK)
            self._show_lessons()
        self._learn()
        self._say("\n[bold]Fresh, unlabelled attacks arrive among honest traffic.[/]")
        with costs.sampled(SETTINGS.controller.operator_port), recording(self._lab, folder):
            quiet = Event()
            self._scenario.start_look_alikes(quiet)
            self._attack(as_control=False)
            quiet.set()
        self._say(
            "\n[bold]Training each edge alone,[/] for as many steps, to see what it misses.\n"
        )
        setups = {edge: self._setup(edge) for edge in self._lab.edges}
        weights = {edge: baseline.start_training_alone(one, ROUNDS) for edge, one in setups.items()}
        card = write_results(folder, self._lab.site, costs, f"sudo flids demo --seed {self._seed}")
        if not folder.path.is_relative_to(RUN):
            from flids.reports.scorecard import write_page

            write_page(card, folder.page)
        too_early = sum(block.created < card.started for block in self._blocks())
        alone = {
            edge: baseline.alerts_alone(setup, weights[edge](), recorded[edge])
            for edge, setup in setups.items()
        }
        attacks = [
            self._result(trial, control, card, alone)
            for trial, control in zip(trials, controls, strict=True)
        ]
        return DemoResult(
            seed=self._seed,
            seconds=round(time.monotonic() - self._began, 1),
            rounds=sum(record.outcome == "adopted" for record in self._rounds),
            false_blocks=too_early + card.false_blocks,
            attacks=attacks,
        )

    def _result(
        self,
        trial: Trial,
        control: TrafficRun,
        card: Scorecard,
        alone: dict[str, list[Alert]],
    ) -> AttackResult:
        """Of the attacker's own edge, unless only the victim's blocked the attack."""
        parties = trial.kind.attack, trial.attacker.name, trial.victim.name
        [scored] = (one for one in card.attacks if (one.kind, one.host, one.target) == parties)
        edges = [block.edge for block in scored.blocks if block.dropped_packets]
        edge = edges[0] if edges and trial.edge not in edges else trial.edge
        is_caught = any(trial.is_caught_by(alert, control) for alert in alone[edge])
        return AttackResult(
            kind=trial.kind.name,
            edge=edge,
            attacker=trial.attacker.name,
            victim=trial.victim.name,
            seen_in_local_training=trial.kind in self._scenario.taught[edge],
            caught_by_local_model=is_caught or not trial.needs_net,
            judged_by="net" if trial.needs_net else "table",
            blocked=scored.blocked,
            action=scored.action,
            time_to_block_ms=scored.time_to_block_ms,
            dropped_packets=max((block.dropped_packets for block in scored.blocks), default=0),
        )

    def _show_lessons(self) -> None:
        self._say("\n[bold]Showing each edge labelled traffic:[/] honest traffic, and only")
        for edge, kinds in self._scenario.taught.items():
            setup = self._setup(edge)
            net = setup.start.architecture.nets[setup.own.cell]
            names = ", ".join(kind.name for kind in kinds)
            self._say(f"  {edge} ({net.upper()}): {names}", markup=False)
        enough, end = Event(), time.monotonic() + LESSON_SECONDS
        self._scenario.start_look_alikes(enough)
        self._scenario.start_lessons(enough)
        self._until(lambda: time.monotonic() > end)
        enough.set()

    def _learn(self) -> None:
        self._say("\n[bold]Learning together.[/]")
        self._until(lambda: self._round() >= ROUNDS)
        last = max(record.number for record in self._rounds if record.outcome == "adopted")
        if last < SETTINGS.training.warm_up_rounds:
            raise FlidsError(f"The edges accepted no model after round {last}: run the demo again.")
        edges = partial(self._operator.get, "status")
        self._until(lambda: {edge["model_round"] for edge in edges()["edges"].values()} == {last})

    def _round(self) -> int:
        records = self._operator.get("rounds", limit=EVERYTHING)[::-1]
        for record in map(RoundRecord.model_validate, records[len(self._rounds) :]):
            self._rounds.append(record)
            self._say(f"  encrypted {record}", markup=False)
        return self._rounds[-1].number if self._rounds else 0

    def _attack(self, *, as_control: bool) -> list[TrafficRun]:
        runs: list[TrafficRun] = []
        threads = []

        def watch() -> None:
            time.sleep(0.1)
            self._follow_blocks(runs)

        for trial in self._scenario.trials:
            runs.append(trial.plan(as_control=as_control))
            if as_control and not trial.needs_net:
                continue
            threads.append(start(trial.kind, runs[-1]))
            due = time.monotonic() + (CONTROL_GAP_SECONDS if as_control else TRIAL_GAP_SECONDS)
            while time.monotonic() < due:
                watch()
        while any(thread.is_alive() for thread in threads):
            watch()
        return runs

    def _follow_blocks(self, runs: list[TrafficRun]) -> None:
        """Tell of each new block, and end each attack that is being dropped."""
        for block in self._blocks():
            if block.action == "drop" and block.dropped_packets and (run := _aimed(block, runs)):
                run.seconds = 0
            if block.id in self._shown_blocks or block.confirmed is None:
                continue
            self._shown_blocks.add(block.id)
            evidence = self._operator.get(f"alerts/{block.alert_id}")["evidence"]
            if run := _aimed(block, runs):
                trial = self._scenario.trials[runs.index(run)]
                what = f"{trial.kind.name} from {run.sender.name} to {run.target.name}"
                what += f", judged by {'the net' if trial.needs_net else 'a table'}"
                self._say(f"  [green]{DONE[block.action]}[/] at {block.edge}: {what}", end="")
            else:
                self._say(f"  [red]false block[/] at {block.edge}: {block.match}", end="")
            self._say(f" ({evidence})", markup=False, style="dim")

    def _blocks(self) -> list[Block]:
        newest_first = self._operator.get("blocks", limit=EVERYTHING)
        return [Block.model_validate(block) for block in reversed(newest_first)]

    def _setup(self, edge: str) -> EdgeSetup:
        return EdgeSetup(folder=self._lab.site.edge(edge).folder, model=BLANK)

    def _until(self, is_done: Callable[[], bool]) -> None:
        while not is_done():
            self._lab.check_processes()
            if time.monotonic() - self._began > PATIENCE_SECONDS:
                raise FlidsError(
                    f"The rounds did not finish in {PATIENCE_SECONDS} s."
                    " The demo needs two free cores and 3 GB of memory."
                )
            time.sleep(0.25)


def _aimed(block: Block, runs: list[TrafficRun]) -> TrafficRun | None:
    return next((run for run in runs if is_aimed_at(block.match, block.created, run)), None)


def main(
    seed: int, datapath: Datapath, record: str, net: str | None = None, *, as_json: bool
) -> int:
    costs, folder = ControllerCosts(), RecordingFolder(Path(record or RUN / "trials"))
    sandbox.set_up_inside(SETTINGS.controller, costs.stream)
    start_parent()
    folder.work.mkdir(parents=True, exist_ok=True)
    site, console = Site(RUN / "home"), Console(stderr=as_json)
    provision(site, SETTINGS)
    with (RUN / "controller.log").open("wb") as log, running_controller(site, log):
        result = Demo(site, seed, net, datapath, console).run(folder, costs)
    if as_json:
        print(result.model_dump_json())
    else:
        console.print(result.table())
        console.print(result.summary(), highlight=False, soft_wrap=True)
    return 0 if result.is_success else 1


if __name__ == "__main__":
    with one_line_errors():
        seed, form, datapath, *rest = sys.argv[1:]
        sys.exit(main(int(seed), cast(Datapath, datapath), *rest, as_json=form == "json"))
