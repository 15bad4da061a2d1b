"""The command line. Each command imports what it needs when it runs, so that help is quick."""

import atexit
import gc
import logging
import os

import typer

from flids.cli import bridges, captures, doctor, lab, labels, operate, review, site, tables, watch
from flids_core.errors import FlidsError, one_line_errors
from flids_core.learning.loading import own_this_process
from flids_core.processor import polars_checked

OBJECTS_A_COLLECTION = 100_000

app = typer.Typer(
    help="Intrusion prevention for software-defined networks that learns across sites.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for group in (lab, captures, tables, site, bridges, doctor, watch, operate, review, labels):
    app.add_typer(group.commands)


def main() -> None:
    own_this_process()
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # It would search every package.
    # Going over the objects of Numba or TensorFlow, as they load and at exit, costs up to seconds.
    gc.set_threshold(OBJECTS_A_COLLECTION)
    atexit.register(gc.freeze)
    # With no home to write to, it makes a private folder, and says so at length.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    with one_line_errors(), polars_checked():
        try:
            app(prog_name="flids")
        except ModuleNotFoundError as error:
            raise FlidsError(
                f"This command needs {error.name}, which this installation lacks. Install all of"
                " flids: run 'make venv' or 'pip install .' in its folder."
            ) from error
