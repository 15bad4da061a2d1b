"""Stops set-up on a machine that cannot hold or run flids. The arguments are its steps' GB."""

import shutil
import sys
from pathlib import Path

from flids_core.errors import FlidsError, one_line_errors
from flids_core.processor import check_processor


def check_disk(checkout: Path, needed: float) -> None:
    free = shutil.disk_usage(checkout).free
    if free < needed:
        raise FlidsError(
            f"Set-up needs {needed / 1e9:.1f} GB of disk in {checkout},"
            f" and {free / 1e9:.1f} GB are free."
        )


if __name__ == "__main__":
    with one_line_errors():
        check_processor("TensorFlow")
        check_disk(Path.cwd(), sum(map(float, sys.argv[1:])) * 1e9)
