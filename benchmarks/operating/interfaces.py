"""Seconds that an operator waits: for each command, each API call and each dashboard view."""

import json
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.harness.browser import chromium
from benchmarks.operating.sites import RunningSite
from benchmarks.rows import BIN, run

Result = TypeVar("Result")
READING = [
    *("--help", "status", "alerts", "alerts 12.0.0.7", "blocks", "blocks --all", "rounds"),
    *("actions", "allow", "observe", "label list", "dashboard", "metrics-token", "doctor", "init"),
    *("review", "exempt", "alerts 12.0.0.0/24"),
]
ROUTES = [
    *("status", "alerts", "alerts?about=12.0.0.7", "alerts?about=blocked", "alerts?about=nothing"),
    *("blocks", "blocks?live=true", "blocks/1", "allowlist", "mode", "verdicts", "rounds"),
    *("actions", "metrics-token", "openapi.json", "review", "exemptions", "trends"),
    *("present-alerts", "alerts?about=12.0.0.0/24", "alerts?about=flood"),
]
LONGEST_PAGES = [
    *("alerts?limit=10000", "alerts?limit=10000&about=blocked", "rounds?limit=10000"),
    *("blocks?limit=10000", "blocks?limit=10000&live=true", "present-alerts?limit=10000"),
]
UNTIL_DRAWN = """async ([act, watched]) => {
    const part = document.querySelector(watched), before = part.innerHTML;
    const start = performance.now();
    new Function(act)();
    do {
        const said = document.querySelector('#notice').innerText;
        if (performance.now() - start > 9000) throw new Error(`${watched} did not change. ${said}`);
        await new Promise(requestAnimationFrame);
    } while (part.innerHTML === before);
    return (performance.now() - start) / 1000;
}"""
PRESS = "document.querySelector('#{0} [data-action={1}]').click()"
SUBMIT = "document.forms.{0}[0].value = '{1}'; document.forms.{0}.requestSubmit()"
STEPS = {
    "one refresh": (PRESS.format("controls", "pause"), "#controls"),
    "older alerts": (PRESS.format("alerts", "older"), "#alerts"),
    "a search": (SUBMIT.format("search", "12.0.0.7"), "#alerts"),
    "a verdict": (PRESS.format("alerts", "judge"), "#alerts"),
    "older blocks": (PRESS.format("blocks", "older"), "#blocks"),
    "lifting a block": (PRESS.format("blocks", "lift"), "#actions"),
    "allowing": (SUBMIT.format("allow", "13.0.0.3"), "#allowlist"),
    "disallowing": (PRESS.format("allowlist", "disallow"), "#allowlist"),
    "exempting a group": (PRESS.format("review", "addExemption"), "#exemptions"),
    "removing an exemption": (PRESS.format("exemptions", "removeExemption"), "#exemptions"),
    "confirming a group": (PRESS.format("review", "confirmGroup"), "#verdicts"),
    "blocking": (SUBMIT.format("blockTraffic", "13.0.0.4"), "#actions"),
    "undoing": (PRESS.format("notice", "undo"), "#actions"),
    "another round": (
        PRESS.format("rounds", "showRound][aria-pressed=false"),
        "#rounds",
    ),
}
"""What the operator does, and the part of the page that then changes."""


class Watch:
    """Gathers the times of named steps."""

    def __init__(self) -> None:
        self.times: defaultdict[str, list[float]] = defaultdict(list)

    def __call__(self, name: str, step: Callable[..., Result], *arguments: Any) -> Result:
        start = time.perf_counter()
        result = step(*arguments)
        self.times[name].append(time.perf_counter() - start)
        return result

    def medians(self) -> dict[str, float]:
        return {name: statistics.median(times) for name, times in self.times.items()}


def commands(running: RunningSite, repeats: int) -> dict[str, float]:
    watch = Watch()

    def flids(line: str, name: str | None = None, home: Path | str = running.site.home) -> str:
        done = run(BIN / "flids", *line.split(), env={"FLIDS_HOME": str(home)})
        watch.times[f"flids {name or line}"].append(done.seconds)
        return done.stdout

    for _ in range(repeats):
        for line in READING:
            flids(line)
        flids("block 13.0.0.1", "block ADDRESS")
        flids("unblock 13.0.0.1", "unblock ADDRESS")
        flids("allow 13.0.0.2", "allow ADDRESS")
        flids("allow 13.0.0.2 --remove", "allow ADDRESS --remove")
        flids("rollback")
        made = json.loads(flids("exempt --source 13.0.0.5 --json", "exempt --source ADDRESS"))
        flids(f"exempt --remove {made['id']}", "exempt --remove")
        flids("observe on --kind port_scan", "observe on --kind")
        flids("observe off --kind port_scan", "observe off --kind")
        given = json.loads(flids("label attack --source 12.0.0.7 --json", "label attack"))
        flids(f"label withdraw {given['id']}", "label withdraw")
    with tempfile.TemporaryDirectory() as folder:
        flids("init", "init, of a new site", folder)
        flids(f"backup {folder}/copy", "backup")
    return watch.medians()


def calls(running: RunningSite, repeats: int) -> dict[str, float]:
    watch = Watch()

    def call(line: str, body: object = None, secret: str | None = None, **parts: object) -> Any:
        return json.loads(watch(line, running.call, line.format(**parts), body, secret))

    for _ in range(repeats):
        for route in ROUTES:
            call(f"GET /api/{route}")
        watch("GET /metrics", running.call, "GET /metrics")
        [newest] = json.loads(running.call("GET /api/alerts?limit=1"))
        call("GET /api/alerts/{id}", id=newest["id"])
        call("GET /api/alerts?before={id}", id=newest["id"])
        [made] = call("POST /api/blocks", {"match": {"src_ip": "13.0.0.1"}, "edge": "edge1"})
        call("DELETE /api/blocks/{id}", id=made["id"])
        call("POST /api/allowlist", {"network": "13.0.0.2"})
        call("DELETE /api/allowlist/13.0.0.2")
        call("PUT /api/mode", {"observe_only": False})
        given = call("POST /api/verdicts", {"alert_id": newest["id"], "attack": False})
        call("DELETE /api/verdicts/{id}", id=given["id"])
        made = call("POST /api/exemptions", {"source": "13.0.0.5"})
        call("DELETE /api/exemptions/{id}", id=made["id"])
        call("POST /api/rollback", {})
        call("POST /api/sessions", secret=call("POST /api/sign-in-codes")["code"])
    return watch.medians()


def longest_pages(running: RunningSite, repeats: int) -> tuple[dict[str, float], float]:
    """Also the longest that an alert waited for its rule while they were being served."""
    watch, line, waits = Watch(), running.line("edge1"), []
    running.start(line.report()).result()
    with ThreadPoolExecutor(1) as operator:
        for route in LONGEST_PAGES * repeats:
            page = operator.submit(watch, f"GET /api/{route}", running.call, f"GET /api/{route}")
            while not page.done():
                waits.append(running.time_to_rule(line, "edge1"))
            page.result()
    return watch.medians(), max(waits)


def views(running: RunningSite, repeats: int, steps: Collection[str] = STEPS) -> dict[str, float]:
    """From a press to the first frame that shows its result. The page is otherwise paused."""
    watch = Watch()
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1360, "height": 900}, bypass_csp=True)
        code = json.loads(running.call("POST /api/sign-in-codes"))["code"]
        page.goto(f"{running.controller.api.url}/#{code}")
        page.wait_for_selector("#alerts tr")
        for _ in range(repeats):
            page.goto(f"{running.controller.api.url}/", wait_until="commit")
            drawn = "() => document.querySelector('#alerts tr') && performance.now() / 1000"
            watch.times["opening it"].append(page.wait_for_function(drawn).json_value())
            drawn = (
                "() => /What enforcing/.test(document.body.textContent) && performance.now() / 1000"
            )
            watch.times["its review"].append(page.wait_for_function(drawn).json_value())
            for name in steps:
                watch.times[name].append(page.evaluate(UNTIL_DRAWN, STEPS[name]))
    return watch.medians()
