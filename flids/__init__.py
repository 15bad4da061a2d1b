"""Intrusion prevention for software-defined networks that learns across sites."""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flids.experiments.comparison import compare
    from flids.experiments.evaluation import evaluate
    from flids.lab.launch import run_lab
    from flids.reports.exports import write_csv, write_latex
    from flids.reports.page import write_report
    from flids.tables.classifier import assess, predict, train
    from flids_core.errors import FlidsError
    from flids_core.federation.strategy import Proximal, RobustStrategy, Strategy
    from flids_core.learning.export import build_model
    from flids_core.learning.model_file import Model
    from flids_core.learning.msoinn import MSOINNClassifier
    from flids_core.learning.net import Net
    from flids_core.learning.scorer import Scorer
    from ryu_apps.blocking.policy import BlockPolicy

if os.environ.get("SUDO_UID", "0") != "0":  # Root must leave no files in the caller's checkout.
    sys.dont_write_bytecode = True
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"

__all__ = [
    "BlockPolicy",
    "FlidsError",
    "MSOINNClassifier",
    "Model",
    "Net",
    "Proximal",
    "RobustStrategy",
    "Scorer",
    "Strategy",
    "assess",
    "build_model",
    "compare",
    "evaluate",
    "predict",
    "run_lab",
    "train",
    "write_csv",
    "write_latex",
    "write_report",
]

# Each is imported when it is first used, so that the command line starts quickly.
_HOMES = {
    "BlockPolicy": "ryu_apps.blocking.policy",
    "FlidsError": "flids_core.errors",
    "MSOINNClassifier": "flids_core.learning.msoinn",
    "Model": "flids_core.learning.model_file",
    "Net": "flids_core.learning.net",
    "Proximal": "flids_core.federation.strategy",
    "RobustStrategy": "flids_core.federation.strategy",
    "Scorer": "flids_core.learning.scorer",
    "Strategy": "flids_core.federation.strategy",
    "assess": "flids.tables.classifier",
    "build_model": "flids_core.learning.export",
    "compare": "flids.experiments.comparison",
    "evaluate": "flids.experiments.evaluation",
    "predict": "flids.tables.classifier",
    "run_lab": "flids.lab.launch",
    "train": "flids.tables.classifier",
    "write_csv": "flids.reports.exports",
    "write_latex": "flids.reports.exports",
    "write_report": "flids.reports.page",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'flids' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
