"""Chromium at the real operator's API of a controller whose switches and edges are stand-ins."""

import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect
from werkzeug.serving import WSGIRequestHandler, make_server

from benchmarks.harness.browser import chromium
from ryu_apps.api.operator import operator_api

expect.set_options(timeout=20_000)


class Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


class Desk:
    """The bench may be touched only within ``turn``, since a controller has one thread."""

    def __init__(self, bench, page):
        self._bench, self.page, self._lock = bench, page, threading.Lock()
        app = operator_api(bench.controller)

        def serve(*request):
            with self.turn():
                bench.wait(0)
                return app(*request)

        self.server = make_server("127.0.0.1", 0, serve, threaded=True, request_handler=Quiet)

    @contextmanager
    def turn(self):
        with self._lock:
            yield self._bench

    def open(self, url=None):
        with self.turn() as bench:
            code = bench.controller.sign_in.new_code().code
        self.page.goto(f"{url or f'http://127.0.0.1:{self.server.port}/'}#{code}")
        expect(self.page.get_by_role("heading", name="Topology")).to_be_visible()

    def rows(self, part, text=None):
        return self.page.locator(f"#{part} tbody tr").filter(has_text=text)

    def press(self, name, within=None):
        (within or self.page).get_by_role("button", name=name, exact=True).click()

    def fill(self, summary, button, **fields):
        part = self.page.locator("details").filter(has_text=summary)
        part.get_by_text(summary).click()
        for name, value in fields.items():
            field = part.locator(f"[name={name}]")
            is_list = field.evaluate("field => field.tagName") == "SELECT"
            (field.select_option if is_list else field.fill)(value)
        self.press(button, part)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def desk(bench, one_clock, browser):
    page = browser.new_page(viewport={"width": 1360, "height": 900}, ignore_https_errors=True)
    desk, faults = Desk(bench, page), []
    page.on("pageerror", lambda error: faults.append(error))
    threading.Thread(target=desk.server.serve_forever, args=(0.02,), daemon=True).start()
    yield desk
    page.close()
    desk.server.shutdown()
    desk.server.server_close()
    assert faults == []
