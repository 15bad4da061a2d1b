"""Starts a lab on any Mininet topology: the site, the sandbox, the controller and the prompt."""

import argparse
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, NoReturn, get_args

from mininet.log import output, setLogLevel
from mininet.topo import Topo

from flids.lab import sandbox
from flids.lab.datapath import DATAPATH_HELP, Datapath, choose_datapath
from flids.lab.network import Lab
from flids.lab.plan import LabPlan
from flids.lab.programs import start_parent
from flids.lab.prompt import Prompt, await_controller
from flids.lab.recording.costs import ControllerCosts
from flids.lab.recording.folder import LIMIT_MEGABYTES, RecordingFolder
from flids.lab.recording.inside import recording
from flids.lab.recording.outside import reserved, scored
from flids.lab.resources import check_disk
from flids.lab.shaping import check_shaping
from flids.lab.sudo import follow_caller
from flids_core.errors import FlidsError, one_line_errors
from flids_core.site.bundles import Site
from flids_core.site.ports import check_free
from flids_core.site.provisioning import provision, share_settings
from flids_core.site.settings import Settings
from flids_core.site.storage import held, read_bytes


def run_lab(topology: Topo, arguments: Sequence[str] | None = None) -> NoReturn:
    """Start a lab on ``topology``, and exit when the lab ends.

    The calling script runs again inside the sandbox, where this same call starts the lab.
    ``arguments`` are the lab's options; the command line's if not given.
    """
    options = _options(arguments)
    with one_line_errors():
        sys.exit(_inside(topology, options) if sandbox.is_inside() else _outside(topology, options))


@contextmanager
def running_controller(site: Site, log: IO[bytes] | None = None) -> Iterator[None]:
    check_free(site.controller.settings().controller, site.controller.settings_file)
    controller = subprocess.Popen(
        [*sandbox.WITH_PARENT, sys.executable, "-P", "-m", "ryu_apps.launcher", "ryu_apps.fl_ids"],
        env={**os.environ, "FLIDS_HOME": str(site.home)},
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        process_group=0,
    )
    try:
        yield
    finally:
        controller.terminate()
        controller.wait()


def _options(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Start the flids lab, and Mininet's prompt.")
    parser.add_argument("--with-controller", action="store_true", help="start the controller too")
    parser.add_argument("--script", type=Path, metavar="FILE", help="run these lines, then exit")
    parser.add_argument("--model", type=Path, metavar="FILE", help="begin from this detector")
    parser.add_argument("--seed", type=int, default=0, help="for the background traffic")
    parser.add_argument("--datapath", choices=get_args(Datapath), help=DATAPATH_HELP)
    parser.add_argument(
        "--no-rstp", dest="rstp", action="store_false", help="leave the loops to your own app"
    )
    parser.add_argument(
        "--record",
        type=lambda path: RecordingFolder(Path(path).resolve()),
        metavar="DIR",
        help="keep the traffic, its truth and a scorecard",
    )
    parser.add_argument(
        "--record-limit", type=int, default=LIMIT_MEGABYTES, metavar="MB", help="stop at this size"
    )
    options = parser.parse_args(arguments)
    if options.record_limit < 1:
        parser.error("--record-limit must be at least 1")
    return options


def _outside(topology: Topo, options: argparse.Namespace) -> int:
    if sys.argv[0] in ("", "-"):
        raise FlidsError("The lab runs its script a second time, so call run_lab from a file.")
    follow_caller()
    sandbox.check_machine(shlex.join([sys.executable, *sys.argv]))
    if options.script and not (options.script.is_file() or options.script.is_fifo()):
        raise FlidsError(f"There is no script {options.script}.")
    site, plan = Site.here(), LabPlan(topology)
    check_shaping(topology)
    check_disk(site.home)
    choose_datapath(options.datapath)
    provision(site, plan.settings())
    settings = site.controller.settings()
    if not _fits(settings, plan.settings(settings.edges)):
        raise FlidsError(
            f"The site in {site.home} is for other switches than this topology's."
            " Set FLIDS_HOME to a new folder, and start the lab before the controller."
        )
    with ExitStack() as stack:
        stack.enter_context(held(site.home / "edges", "A lab"))
        if options.record:
            stack.enter_context(reserved(options.record))
        share_settings(site)
        if options.with_controller:
            stack.enter_context(running_controller(site))
        command = [sys.executable, *sys.orig_argv[1:]]
        if not options.record:
            return sandbox.run_sandboxed(command, site)
        costs = ControllerCosts()
        with scored(options.record, site, costs, shlex.join(["sudo", *command])):
            return sandbox.run_sandboxed(command, site, costs.stream)


def _fits(site: Settings, needed: Settings) -> bool:
    """The site may have more edges, as when the controller started first and made six."""
    return all(
        (found := site.edges.get(name))
        and (found.datapath_id, found.copy_port) == (edge.datapath_id, edge.copy_port)
        and set(found.uplinks) >= set(edge.uplinks)
        for name, edge in needed.edges.items()
    )


def _inside(topology: Topo, options: argparse.Namespace) -> int:
    lines = None
    if options.script:
        try:
            lines = read_bytes(options.script).decode("utf-8-sig").splitlines()
        except UnicodeDecodeError as error:
            raise FlidsError(f"Save {options.script} as UTF-8 text.") from error
    setLogLevel("output")
    output("Starting the lab...\n")
    sandbox.set_up_inside()
    start_parent()
    site = Site.here()
    sandbox.offer_operator_port(site.controller.settings().controller)
    lab = Lab(topology, site, seed=options.seed, rstp=options.rstp, datapath=options.datapath)
    lab.start_edges(options.model)
    with ExitStack() as stack:
        if options.record:
            await_controller(lab)
            stack.enter_context(recording(lab, options.record, options.record_limit))
        output(
            f"Ready: {len(lab.net.switches)} switches, {len(lab.edges)} edges and"
            f" {len(lab.hosts)} hosts, on the {lab.datapath} datapath."
            " Ctrl-C or 'exit' ends the lab.\n"
        )
        Prompt(lab, lines)
    return 0
