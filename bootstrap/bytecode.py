"""Imports all of flids, so that Python keeps the bytecode of just the modules that flids uses.

The lab runs as root, which writes none, and TensorFlow takes four times as long to load without.
"""

import importlib
import pkgutil
import sys
from contextlib import suppress

from flids_core.errors import FlidsError
from flids_core.processor import polars_checked
from ryu_apps.launcher import mend_eventlet

PACKAGES = ("flids_core", "edge_servers", "flids", "ryu_apps")
LOADED_LATER = ("httpcore", "matplotlib.backends.backend_svg", "ryu.cmd.manager")


def import_everything() -> None:
    sys.dont_write_bytecode = False
    mend_eventlet()
    for package in map(importlib.import_module, PACKAGES):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.endswith("__main__"):
                # An edge needs no Polars, which some processors cannot load.
                with suppress(FlidsError), polars_checked():
                    importlib.import_module(module.name)
    for name in LOADED_LATER:
        importlib.import_module(name)


if __name__ == "__main__":
    import_everything()
