"""A real browser, for the dashboard."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

from benchmarks.harness.programs import ROOT

FETCHED = ROOT / ".venv-browser"
"""Where ``make test`` puts Playwright's own Chromium on Ubuntu, whose Chromium is a snap."""


@contextmanager
def chromium() -> Iterator[Browser]:
    os.environ["PLAYWRIGHT_BROWSERS_PATH"] = str(FETCHED)
    program = None if (FETCHED / ".installed").exists() else shutil.which("chromium") or "chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)
