"""A real controller with a past, among stand-ins that say what switches and edges say."""

import asyncio
import http.client
import json
import sqlite3
import ssl
import tempfile
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import psutil

from benchmarks.harness.bare_switch import BareSwitch, background
from benchmarks.harness.programs import RunningController, make_site, wait_for
from flids_core.messages.alerts import Alert, Match
from flids_core.messages.blocks import Block, HandledAlert
from flids_core.messages.exemptions import Exemption
from flids_core.messages.reports import EdgeReport, Health
from flids_core.messages.rounds import RoundRecord, RoundSettings, SavedRounds
from flids_core.messages.verdicts import Verdict, Verdicts
from flids_core.site.bundles import Site
from flids_core.site.credentials import CONTROLLER_NAME
from flids_core.site.ports import allow_many_files
from flids_core.site.settings import BlockSettings, EdgeSettings, Settings
from ryu_apps.blocking.exemptions import SavedExemptions
from ryu_apps.store import MODELS_KEPT, Store

MODEL_BYTES = 400_000
PORTS = 24
AT_ONCE = 25

Start = Callable[[Coroutine[Any, Any, Any]], Future[Any]]
"""Runs a coroutine on another thread."""


@dataclass(frozen=True)
class Past:
    """How many of each a site's database starts with."""

    alerts: int
    ended_blocks: int
    rounds: int
    observed: int = 0
    """The latest so many alerts were only observed, each from another source."""
    overrides: int = 0
    """So many exemptions stand, and as many verdicts."""


def alert(number: int) -> Alert:
    now = time.time()
    source = f"11.{number >> 16 & 255}.{number >> 8 & 255}.{number & 255}"
    return Alert(
        id=f"{number * 0x9E3779B97F4A7C15 % 2**64:016x}",
        time=now,
        last_seen=now,
        kind="syn_flood",
        match=Match(in_port=1, src_ip=source, dest_ip="10.0.0.9", ip_proto=6, dest_port=80),
        action="drop",
        score=0.99,
        evidence="1,900 SYNs in 1 s to one port, of which none was answered",
    )


def give_a_past(site: Site, past: Past) -> None:
    """Copies of one alert and one block, each with its own id, edge and source, and rounds."""
    edges, first = list(site.controller.settings().edges), alert(1)
    handled = HandledAlert(**dict(first), edge="edge1", outcome="blocked", attack_id=first.id)
    block = Block(
        id=1,
        edge="edge1",
        alert_id=first.id,
        match=first.match,
        action="drop",
        created=first.time - 60,
        expires=first.time,
        state="expired",
    )
    shares = dict.fromkeys(edges, 1 / len(edges))
    with closing(Store(site.controller.store_file, 1)) as store:
        for number in range(1, past.rounds + 1):
            record = RoundRecord(
                number=number,
                outcome="adopted",
                started=first.time,
                roster=edges,
                weights=shares,
                losses=shares,
            )
            store.record("round", record.model_dump_json())
            if number > past.rounds - MODELS_KEPT:
                model = number.to_bytes(4) * (MODEL_BYTES // 4)
                store.save_model(number, model)
        store.save_state("rounds", SavedRounds(round=number, since=number, model=model).dump())
        _give_overrides(store, first, past.overrides)
    copies = f"""
        WITH RECURSIVE counted(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < ?1),
        copies AS (
            SELECT n, printf('%016x', n * 2654435761 % 4294967296) AS id,
                'edge' || (n % {len(edges)} + 1) AS edge,
                printf('12.0.%d.%d', n / 256 % 256, n % 256) AS source FROM counted
        )"""
    body = f"""replace(replace(replace(
        ?2, '{first.id}', id), 'edge1', edge), '{first.match.src_ip}', source)"""
    with closing(sqlite3.connect(site.controller.store_file)) as database, database:
        database.executescript("PRAGMA journal_mode=OFF; PRAGMA cache_size=-500000")
        outcome = f"iif(n > {past.alerts - past.observed}, 'observed', 'blocked')"
        database.execute(
            f"{copies} INSERT INTO alerts SELECT n, edge, id,"
            f" json_set({body}, '$.outcome', {outcome}) FROM copies",
            (past.alerts, handled.model_dump_json()),
        )
        database.execute(
            f"{copies} INSERT INTO blocks SELECT n, edge || ' 1 ' || source, {block.created},"
            f" 'expired', json_set({body}, '$.id', n) FROM copies",
            (past.ended_blocks, block.model_dump_json()),
        )


def _give_overrides(store: Store, like: Alert, count: int) -> None:
    """On the service that the alerts name, so that only its source tells each from them."""
    hosts = {number: f"14.0.{number >> 8}.{number & 255}" for number in range(1, count + 1)}
    service = like.match.model_dump(exclude={"src_ip"})
    scope = {"dest": str(like.match.dest_ip), "protocol": 6, "port": 80, "expires": None}
    word = {"attack": False, "kind": like.kind, "edge": "edge1", "start": 0, "end": 1}
    exemptions = [
        Exemption(id=number, created=like.time, source=host, **scope)
        for number, host in hosts.items()
    ]
    verdicts = [
        Verdict(id=number, given=like.time, match=Match(src_ip=host, **service), **word)
        for number, host in hosts.items()
    ]
    for name, saved in {
        "exemptions": SavedExemptions(last_id=count, exemptions=exemptions),
        "verdicts": Verdicts(revision=count, verdicts=verdicts),
    }.items():
        store.save_state(name, saved.model_dump_json().encode())


class Line:
    """One of an edge's connections. It costs little, so that one process can be a thousand."""

    def __init__(self, tls: ssl.SSLContext, port: int) -> None:
        self._tls, self._port = tls, port
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def ask(self, line: str, body: str = "") -> bytes:
        self._streams = self._streams or await asyncio.open_connection(
            "127.0.0.1", self._port, ssl=self._tls, server_hostname=CONTROLLER_NAME
        )
        reader, writer = self._streams
        writer.write(
            f"{line} HTTP/1.1\r\nHost: 127.0.0.1\r\nAccept: */*\r\nAccept-Encoding: gzip, deflate"
            f"\r\nConnection: keep-alive\r\nUser-Agent: bench\r\nContent-Length: {len(body)}"
            f"\r\n\r\n{body}".encode()
        )
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        assert head.startswith("HTTP/1.1 20"), head
        return await reader.readexactly(int(head.partition("Length: ")[2].split("\r")[0] or 0))

    async def report(self, alerts: Sequence[Alert] = ()) -> None:
        report = EdgeReport(sent=time.time(), health=Health(), alerts=tuple(alerts))
        await self.ask("POST /reports", report.model_dump_json())

    async def keep_reporting(self) -> None:
        while True:
            await self.report()
            await asyncio.sleep(1)

    async def keep_asking_for_verdicts(self) -> None:
        poll: dict[str, Any] = {"revision": None, "windows": {}}
        while True:
            if news := json.loads(await self.ask("POST /verdicts", json.dumps(poll)) or "{}"):
                windows = {verdict["id"]: 0 for verdict in news["verdicts"]}
                poll = {"revision": news["revision"], "windows": windows}

    async def keep_asking_for_rounds(self) -> None:
        while True:
            await self.ask("GET /rounds")


class RunningSite:
    """A running controller, with a bare switch for each of its edges."""

    def __init__(self, controller: RunningController, start: Start) -> None:
        self.controller, self.site, self.start = controller, controller.site, start
        self.settings = self.site.controller.settings()
        self.switches = {
            name: BareSwitch(edge.datapath_id, PORTS) for name, edge in self.settings.edges.items()
        }
        self._token, self._alerts = self.site.controller.token(), 0
        self._tls: dict[str, ssl.SSLContext] = {}

    def connect_switches(self) -> None:
        switches = list(self.switches.values())
        for first in range(0, len(switches), AT_ONCE):
            for switch in switches[first : first + AT_ONCE]:
                self.start(self._keep_connected(switch))
            wait_for(lambda switch=switch: switch.lists, 60)
        wait_for(lambda: all(switch.lists for switch in switches), 60)

    async def _keep_connected(self, switch: BareSwitch) -> None:
        """A busy controller may drop a switch whose echo it has not read. A real one comes back."""
        while True:
            await switch.run(self.settings.controller.openflow_port)
            await asyncio.sleep(1)

    def line(self, edge: str) -> Line:
        if edge not in self._tls:
            self._tls[edge] = self.site.edge(edge).tls(server=False)
        return Line(self._tls[edge], self.settings.controller.edge_port)

    def new_alerts(self, count: int) -> list[Alert]:
        self._alerts += count
        return [alert(self._alerts - back) for back in range(count)]

    def time_to_rule(self, line: Line, edge: str) -> float:
        """From the sending of an alert to its rule's arrival at the switch."""

        async def attack() -> float:
            alerts, start = self.new_alerts(1), time.perf_counter()
            await line.report(alerts)
            while self.switches[edge].last_block < start:
                await asyncio.sleep(0.001)
            return self.switches[edge].last_block - start

        return self.start(attack()).result(30)

    def call(self, line: str, body: object = None, secret: str | None = None) -> bytes:
        """The answer's bytes, on a new connection, as a command would get them."""
        method, path = line.split()
        port = self.settings.controller.operator_port
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            headers = {"Authorization": f"Bearer {secret or self._token}"}
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            reply = connection.getresponse()
            assert reply.status < 300, (line, reply.read())
            return reply.read()

    def cpu_seconds(self) -> float:
        return sum(psutil.Process(self.controller.process.pid).cpu_times()[:2])


@contextmanager
def running(edges: int, past: Past | None = None, rounds: int = 0) -> Iterator[RunningSite]:
    """No block ends while it is measured, and no more than so many rounds start."""
    allow_many_files()
    settings = Settings(
        blocks=BlockSettings(seconds=3600, rules_per_switch=5000),
        rounds=RoundSettings(limit=rounds),
        edges={
            f"edge{n}": EdgeSettings(datapath_id=n, copy_port=4000, uplinks=(PORTS,))
            for n in range(1, edges + 1)
        },
    )
    with tempfile.TemporaryDirectory() as folder:
        site = make_site(folder, settings)
        if past:
            give_a_past(site, past)
        with RunningController(site) as controller, background() as start:
            yield RunningSite(controller, start)
