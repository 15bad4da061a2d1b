"""Commands that run in the lab, or start it."""

import json
import re
import secrets
from pathlib import Path
from typing import Annotated, Literal

import typer

from flids.cli.options import Json, Net, Seed
from flids.lab.datapath import DATAPATH_HELP, Datapath
from flids_core.errors import FlidsError

commands = typer.Typer()
Target = Annotated[str, typer.Argument(help="A lab host, by name or by IPv4 or IPv6 address.")]
PANEL = "The lab"


@commands.command(rich_help_panel=PANEL)
def demo(
    net: Net = None,
    seed: Seed = 0,
    record: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the test attacks' recording.")
    ] = None,
    datapath: Annotated[Datapath | None, typer.Option(help=DATAPATH_HELP)] = None,
    as_json: Json = False,
) -> None:
    """Six edges learn together from nothing, and then drop fresh attacks. Needs root."""
    from flids.lab.demo.outside import run_demo

    raise typer.Exit(run_demo(seed, net, record, datapath, as_json=as_json))


@commands.command(rich_help_panel=PANEL)
def traffic(
    kind: Annotated[str, typer.Argument(help="Such as syn-flood; a wrong name lists them all.")],
    target: Target,
    rate: Annotated[float | None, typer.Option(help="Packets or connections a second.")] = None,
    seconds: Annotated[float | None, typer.Option(help="How long to send.")] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="On the target.")] = None,
    forged: Annotated[bool, typer.Option("--forged", help="Flood from forged sources.")] = False,
    seed: Annotated[int | None, typer.Option(help="Repeat an earlier run.")] = None,
    as_json: Json = False,
) -> None:
    """Send an attack, or honest traffic, from a lab host: h1 flids traffic syn-flood h9."""
    from flids.lab.hosts import find_target, this_host
    from flids.lab.recording.runs import logged_traffic
    from flids.lab.traffic.kinds import find_kind

    chosen = find_kind(kind)
    _check_range("--rate", rate, 100_000)
    _check_range("--seconds", seconds, 600)
    if forged and not chosen.can_forge:
        raise FlidsError(f"{chosen.name} needs its answers, so it cannot use --forged.")
    sender = this_host()
    victim, destination = find_target(target, sender)
    seed = secrets.randbelow(10_000) if seed is None else seed
    run = chosen.plan(sender, victim, seed, destination=destination)
    run.rate, run.seconds = rate or run.rate, seconds or run.seconds
    run.port, run.forged = port, forged
    if not as_json:
        print(
            f"{chosen.name} from {sender.name} to {victim.name}: {run.rate:.4g} {chosen.unit}"
            f" a second for {run.seconds:.1f} s (seed {seed})",
            flush=True,
        )
    try:
        with logged_traffic(chosen, run):
            chosen.send(run)
    except OSError as error:
        raise FlidsError(
            f"{victim.name} stopped answering after {_amount(run.sent, chosen.unit)}"
            f" ({error.strerror or error}). It may be blocked: see 'dpctl dump-flows'."
        ) from error
    result = {"kind": chosen.name, "seed": seed, "started": run.started, "sent": run.sent}
    print(json.dumps(result) if as_json else f"Sent {_amount(run.sent, chosen.unit)}.")


@commands.command(rich_help_panel=PANEL)
def mark(
    nature: Annotated[Literal["attack", "honest"], typer.Argument(help="What its traffic is.")],
    command: Annotated[list[str], typer.Argument(help="A program and its arguments, after --.")],
    name: Annotated[str | None, typer.Option(help="Its kind, in the truth and scorecard.")] = None,
    train: Annotated[bool, typer.Option("--train", help="Let the edges train on it.")] = False,
) -> None:
    """Run your own command on a lab host, and label it: h1 flids mark attack -- python mine.py."""
    from flids.lab.marking import run_marked

    raise typer.Exit(run_marked(command, name, is_attack=nature == "attack", train=train))


@commands.command(rich_help_panel=PANEL)
def replay(
    capture: Annotated[Path, typer.Argument(help="A pcap or pcapng file.")],
    target: Target,
    count: Annotated[int, typer.Option(min=1, max=1_000_000, help="At most so many.")] = 20_000,
    seconds: Annotated[float, typer.Option(help="At most so long.")] = 120,
    as_json: Json = False,
) -> None:
    """Play a capture from a lab host, with every address rewritten: h1 flids replay FILE h9."""
    from flids.lab import replay
    from flids.lab.hosts import find_target, this_host

    _check_range("--seconds", seconds, 3600)
    sender = this_host()
    victim, _ = find_target(target, sender)
    if victim.name in sender.gateways:
        raise FlidsError(f"A replay cannot cross a router: name a host on {sender.name}'s side.")
    recording = replay.record(capture, sender, victim, count, seconds)
    replay.play(recording.frames, sender, victim)
    sent, skipped = len(recording.frames), recording.skipped
    if as_json:
        print(json.dumps({"sent": sent, "skipped": skipped, "whole": recording.is_whole}))
        return
    print(f"Played {sent} packets between {sender.name} and {victim.name}.")
    if skipped:
        print(f"Left out {skipped} that are neither IP nor ARP.")
    if not recording.is_whole:
        print("The capture goes on: raise --count or --seconds to play more.")


def _amount(number: int, unit: str) -> str:
    one = re.sub("(?<=ss)es$|s$", "", re.sub("ies$", "y", unit))
    return f"{number} {one if number == 1 else unit}"


def _check_range(option: str, value: float | None, most: int) -> None:
    if value is not None and not 0 < value <= most:
        raise FlidsError(f"{option} must be more than 0 and at most {most}.")
