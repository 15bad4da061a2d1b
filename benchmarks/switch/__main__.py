"""Measure a switch on one datapath: python -m benchmarks.switch [kernel|userspace]"""

import argparse
from typing import get_args

from benchmarks.__main__ import show_row
from benchmarks.switch import measure
from flids.lab.datapath import Datapath
from flids_core.errors import one_line_errors

parser = argparse.ArgumentParser(prog="python -m benchmarks.switch", description=__doc__)
parser.add_argument("datapath", nargs="?", choices=get_args(Datapath))
with one_line_errors():
    for row in measure(parser.parse_args().datapath):
        show_row(row)
