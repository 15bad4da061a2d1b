"""The controller's database: alerts, blocks, rounds, and what it needs after a restart."""

import heapq
import itertools
import math
import sqlite3
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from flids_core.errors import FlidsError
from flids_core.messages.alerts import Match
from flids_core.messages.blocks import Block, HandledAlert
from flids_core.site.storage import write_atomically
from ryu_apps.clock import Clock, ClockReading

State = TypeVar("State")
MIGRATIONS = [
    """
    CREATE TABLE alerts (
        number INTEGER PRIMARY KEY, edge TEXT, id TEXT, body TEXT, UNIQUE (id, edge)
    );
    CREATE INDEX alerts_by_edge ON alerts (edge);
    CREATE INDEX alerts_by_kind ON alerts (json_extract(body, '$.kind'));
    CREATE INDEX alerts_by_outcome ON alerts (json_extract(body, '$.outcome'));
    CREATE INDEX alerts_by_source ON alerts (json_extract(body, '$.match.src_ip'));
    CREATE INDEX alerts_by_destination ON alerts (json_extract(body, '$.match.dest_ip'));
    CREATE TABLE blocks (
        id INTEGER PRIMARY KEY, offender TEXT, created REAL, state TEXT, body TEXT
    );
    CREATE INDEX blocks_by_offender ON blocks (offender, created);
    CREATE INDEX blocks_by_state ON blocks (state);
    CREATE TABLE journal (number INTEGER PRIMARY KEY, kind TEXT, body TEXT);
    CREATE INDEX journal_by_kind ON journal (kind, number);
    CREATE TABLE models (round INTEGER PRIMARY KEY, sealed BLOB);
    CREATE TABLE state (name TEXT PRIMARY KEY, body BLOB);
    """,
    """
    CREATE INDEX alerts_observed ON alerts (json_extract(body, '$.last_seen'))
        WHERE json_extract(body, '$.outcome') = 'observed';
    """,
    """
    CREATE TABLE notifications (
        number INTEGER PRIMARY KEY, attack_id TEXT, channel TEXT, body TEXT,
        UNIQUE (attack_id, channel)
    );
    """,
]
"""Step n takes the database from version n to n + 1. A released step never changes."""
MODELS_KEPT = 100
MOST_OFFENCES = 16
"""By then even a block of one second has doubled to the longest that a switch can time."""
JOURNAL_KEPT = 1_000_000
_ROUNDING_SECONDS = 0.001
NEWEST = 2**63 - 1
READ_TOGETHER = 200
MOST_PRUNED = 1000
"""In one save, so that lowering ``alerts_kept`` does not hold up the next block."""
TELLING_BYTES = 32
"""A sealed model begins with its tag."""
SEARCHED = [
    "id",
    "edge",
    *(
        f"json_extract(body, '$.{key}')"
        for key in ("kind", "outcome", "match.src_ip", "match.dest_ip")
    ),
]
"""Each has an index, so a search costs the same however many alerts there are."""
_KEYS = {
    kind: [
        f'"{name}":'
        for name, field in (kind.model_fields | Match.model_fields).items()
        if not field.is_required()
    ]
    for kind in (HandledAlert, Block)
}


class StoreError(FlidsError):
    """The database cannot be read or written. What it held is intact."""


class Store:
    """A block's body is dated by the system's clock, and its ``created`` column is on ``clock``."""

    def __init__(self, path: Path, rows_kept: int) -> None:
        self._path = path
        self._rows_kept = rows_kept
        if not path.exists():
            write_atomically(path, b"", private=True)
        with self._errors_named():
            self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            [(version,)] = self._run("PRAGMA user_version")
            if version > len(MIGRATIONS):
                raise StoreError(f"{path} is from a later release of flids: upgrade flids.")
            self._db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL")
            for step, script in enumerate(MIGRATIONS[version:], start=version + 1):
                self._db.executescript(f"BEGIN; {script}; PRAGMA user_version={step}; COMMIT")
        self.clock = Clock(self.state("clock readings", ClockReading.model_validate_json))

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def all_or_none(self) -> Iterator[None]:
        with self._errors_named(), self._db:
            self._run("BEGIN")
            yield

    def save_alerts(self, alerts: Collection[HandledAlert]) -> None:
        self._save(
            "INSERT INTO alerts (edge, id, body) VALUES (?, ?, ?)"
            " ON CONFLICT (id, edge) DO UPDATE SET body = excluded.body",
            [(alert.edge, alert.id, alert.model_dump_json()) for alert in alerts],
            "alerts",
        )

    def alert(self, alert_id: str, edge: str | None = None) -> HandledAlert | None:
        rows = self._run(
            "SELECT body FROM alerts WHERE id = ? AND edge = coalesce(?, edge)", alert_id, edge
        )
        return HandledAlert.model_validate_json(rows[0][0]) if rows else None

    def alerts(
        self, limit: int, about: Collection[str] = (), before: str | None = None
    ) -> Iterator[str]:
        """JSON, the newest first. Nothing is before an alert that is no longer kept.

        With ``about``, only those that have one of its values in a searched column.
        """
        [(end,)] = self._run("SELECT min(number) FROM alerts WHERE id = ?", before)
        searches = (
            self._newest("alerts", limit, end if before else NEWEST, column, value)
            for column, value in (itertools.product(SEARCHED, about) if about else [("''", "")])
        )
        distinct = itertools.groupby(heapq.merge(*searches, reverse=True), lambda row: row[0])
        bodies = (next(rows)[1] for _, rows in itertools.islice(distinct, limit))
        return (_with_defaults(HandledAlert, body) for body in bodies)

    def alert_addresses(self, start: str) -> Iterator[str]:
        """The sources, and then the destinations, whose text begins so. Each costs one look-up."""
        for column in SEARCHED[-2:]:
            least = f"SELECT {column} FROM alerts WHERE {column} > ? ORDER BY 1 LIMIT 1"
            last = start
            while (rows := self._run(least, last)) and (last := rows[0][0]).startswith(start):
                yield last

    def observed_alerts(self, since: float) -> Iterator[HandledAlert]:
        """Those whose attacks went on until ``since`` or later, the last seen first."""
        seen, last, number = "json_extract(body, '$.last_seen')", math.inf, NEWEST
        while rows := self._run(
            f"SELECT {seen}, number, body FROM alerts INDEXED BY alerts_observed"
            f" WHERE json_extract(body, '$.outcome') = 'observed' AND {seen} BETWEEN ?1 AND ?2"
            f" AND ({seen} < ?2 OR number < ?3) ORDER BY {seen} DESC, number DESC LIMIT ?4",
            *(since, last, number, READ_TOGETHER),
        ):
            yield from (HandledAlert.model_validate_json(body) for *_, body in rows)
            last, number, _ = rows[-1]

    def save_blocks(self, blocks: Collection[Block]) -> None:
        self._save(
            "INSERT INTO blocks VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT (id) DO UPDATE SET state = excluded.state, body = excluded.body",
            [
                (b.id, _offender(b.edge, b.match), b.created, _state(b), self.body_of(b))
                for b in blocks
            ],
            "blocks",
            "state NOT IN ('pending', 'active')",
        )

    def body_of(self, block: Block) -> str:
        return self.clock.dated(block).model_dump_json()

    def block(self, block_id: int) -> Block | None:
        """As it was dated when it was saved."""
        rows = self._run("SELECT body FROM blocks WHERE id = ?", block_id)
        return Block.model_validate_json(rows[0][0]) if rows else None

    def blocks(self, limit: int, before: int = NEWEST) -> Iterator[tuple[int, str]]:
        """Ids and JSON, the newest first."""
        rows = self._newest("blocks", limit, before)
        return ((number, _with_defaults(Block, body)) for number, body in rows)

    def live_blocks(self) -> list[Block]:
        return self._blocks("WHERE state IN ('pending', 'active') ORDER BY id DESC")

    def unconfirmed_lifts(self) -> list[Block]:
        return self._blocks("WHERE state = 'lifting'")

    def offences(self, edge: str, match: Match, since: float) -> int:
        """How often a party's block ran its full time. Blocks made during it do not count again."""
        for count in range(MOST_OFFENCES):
            found = self._blocks(
                "INDEXED BY blocks_by_offender WHERE offender = ? AND created >= ?"
                " AND state = 'expired' ORDER BY created LIMIT 1",
                *(_offender(edge, match), since),
            )
            if not found:
                return count
            since = found[0].expires - _ROUNDING_SECONDS
        return MOST_OFFENCES

    def save_notifications(self, rows: list[tuple[str, str, str | None]], kept: int) -> None:
        """Each is an attack's id, a channel, and a body for as long as that waits to be sent."""
        self._save(
            "INSERT INTO notifications (attack_id, channel, body) VALUES (?, ?, ?)"
            " ON CONFLICT (attack_id, channel) DO UPDATE SET body = excluded.body",
            rows,
            "notifications",
            "body IS NULL",
            kept,
        )

    def notifications(self) -> list[tuple[str, str, str | None]]:
        return self._run("SELECT attack_id, channel, body FROM notifications ORDER BY number")

    def record(self, kind: str, body: str) -> None:
        """Add an entry, such as a finished round, to the journal."""
        [(number,)] = self._run(
            "INSERT INTO journal (kind, body) VALUES (?, ?) RETURNING number", kind, body
        )
        self._run("DELETE FROM journal WHERE number <= ?", number - JOURNAL_KEPT)

    def journal(self, kind: str, limit: int, before: float | None = None) -> Iterator[str]:
        """JSON, the newest first. ``before`` is a round's number, or another entry's time.

        The order is that of recording, since the system's clock can be set back.
        """
        end = NEWEST
        if before is not None:
            [(end,)] = self._run(
                "SELECT coalesce((SELECT number FROM journal WHERE kind = ?1"
                " AND abs(json_extract(body, ?2) - ?3) < 1e-6 ORDER BY number DESC LIMIT 1),"
                " (SELECT number + 1 FROM journal WHERE kind = ?1"
                " AND json_extract(body, ?2) < ?3 ORDER BY number DESC LIMIT 1))",
                *(kind, "$.number" if kind == "round" else "$.time", before),
            )
        return (body for _, body in self._newest("journal", limit, end, "kind", kind))

    def save_model(self, round: int, sealed: bytes) -> None:
        """The latest are kept, and one in every hundred of the rest, to go further back."""
        self._run("REPLACE INTO models VALUES (?, ?)", round, sealed)
        self._run(
            "DELETE FROM models WHERE round <= ?1 - ?2 AND (round % ?2 OR round <= ?1 - ?2 * ?2)",
            round,
            MODELS_KEPT,
        )

    def model(self, round: int) -> bytes | None:
        rows = self._run("SELECT sealed FROM models WHERE round = ?", round)
        return bytes(rows[0][0]) if rows else None

    def model_rounds(self) -> list[int]:
        return [round for (round,) in self._run("SELECT round FROM models ORDER BY round DESC")]

    def round_of(self, sealed: bytes) -> int | None:
        """The latest round that adopted this model. Only the start of each is read."""
        with self._errors_named():
            for round in self.model_rounds():
                with self._db.blobopen("models", "sealed", round, readonly=True) as kept:
                    if kept.read(TELLING_BYTES) == sealed[:TELLING_BYTES]:
                        return round
        return None

    def save_clock(self) -> None:
        self.save_state("clock readings", self.clock.reading().model_dump_json().encode())

    def save_state(self, name: str, body: bytes) -> None:
        self._run("REPLACE INTO state VALUES (?, ?)", name, body)

    def state(self, name: str, read: Callable[[bytes], State]) -> State | None:
        rows = self._run("SELECT body FROM state WHERE name = ?", name)
        try:
            return read(bytes(rows[0][0])) if rows else None
        except (FlidsError, ValueError) as error:
            raise StoreError(
                f"The {name} in {self._path} are damaged, or from a later release of flids:"
                " restore an earlier copy, or upgrade flids."
            ) from error

    def _save(
        self, statement: str, rows: list[Any], table: str, may_go: str = "true", kept: int = 0
    ) -> None:
        """The oldest rows beyond the limit then go, if they fit ``may_go``."""
        with self.all_or_none():
            self._db.executemany(statement, rows)
            self._run(
                f"DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} WHERE {may_go}"
                f" AND rowid <= (SELECT max(rowid) FROM {table}) - ? ORDER BY rowid LIMIT ?)",
                *(kept or self._rows_kept, MOST_PRUNED),
            )

    def _newest(
        self, table: str, limit: int, before: int | None, column: str = "''", value: str = ""
    ) -> Iterator[tuple[int, str]]:
        """Read a few at a time, so that the caller can let other work in between."""
        for done in range(0, limit, READ_TOGETHER):
            rows = self._run(
                f"SELECT rowid, body FROM {table} WHERE {column} = ? AND rowid < ?"
                " ORDER BY rowid DESC LIMIT ?",
                *(value, before, min(READ_TOGETHER, limit - done)),
            )
            yield from rows
            if len(rows) < READ_TOGETHER:
                return
            before = rows[-1][0]

    def _blocks(self, clause: str, *values: object) -> list[Block]:
        """With their times on ``clock``."""
        rows = self._run(f"SELECT created, body FROM blocks {clause}", *values)
        dated = ((created, Block.model_validate_json(body)) for created, body in rows)
        return [block.shifted(created - block.created) for created, block in dated]

    def _run(self, statement: str, *values: object) -> list[Any]:
        with self._errors_named():
            return self._db.execute(statement, values).fetchall()

    @contextmanager
    def _errors_named(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise StoreError(f"Cannot use {self._path}: {error}.") from error


def _with_defaults(kind: type[HandledAlert | Block], body: str) -> str:
    """A record from an earlier release gains the fields that came later. Others are not parsed."""
    is_whole = all(key in body for key in _KEYS[kind])
    return body if is_whole else kind.model_validate_json(body).model_dump_json()


def _state(block: Block) -> str:
    return "lifting" if block.lift_unconfirmed else block.state


def _offender(edge: str, match: Match) -> str:
    """A party is its place and its address, so a forger earns the true owner no record."""
    return f"{edge} {match.in_port} {match.src_ip or match.destination}"
