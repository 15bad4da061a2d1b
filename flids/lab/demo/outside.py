"""Starts the demo inside the sandbox. Its controller and its home are in there too."""

import sys
from contextlib import nullcontext
from pathlib import Path

from flids.lab import sandbox
from flids.lab.datapath import Datapath, choose_datapath
from flids.lab.recording.folder import RecordingFolder
from flids.lab.recording.outside import reserved
from flids.lab.sudo import follow_caller


def run_demo(
    seed: int, net: str | None, record: Path | None, datapath: Datapath | None, *, as_json: bool
) -> int:
    follow_caller()
    sandbox.check_machine(f"{sys.prefix}/bin/flids demo")
    command = [
        sys.executable,
        "-P",
        "-m",
        "flids.lab.demo.inside",
        str(seed),
        "json" if as_json else "table",
        choose_datapath(datapath),
        str(record.resolve()) if record else "",
        *([net] if net else []),
    ]
    with reserved(RecordingFolder(record.resolve())) if record else nullcontext():
        return sandbox.run_sandboxed(command, None)
