"""The process in which the lab's trainers are threads, with one TensorFlow and its graphs."""

import json
import logging
import socket
import threading
import traceback
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import count
from typing import TextIO

from setproctitle import setproctitle

from edge_servers.forks import LONGEST_COMMAND, STREAMS
from edge_servers.setup import LOG_FORMAT, log
from flids.lab.hosts import RUN
from flids_core.errors import FlidsError
from flids_core.learning.loading import own_this_process
from flids_core.site.storage import in_turn

TRAINER = "edge_servers.trainer"
PROGRAMS = TRAINER, "flids.lab.demo.jobs"
"""Each has ``main(output, ended, *arguments)``. ``ended`` is set when its input closes."""
_turns: defaultdict[tuple[str, ...], threading.Lock] = defaultdict(threading.Lock)
"""A restarted edge's trainer waits until the last one has left its files."""


def serve(parent: socket.socket) -> None:
    setproctitle(f"flids lab: every {TRAINER}")
    own_this_process()
    log.setLevel(logging.INFO)
    log.propagate = False  # The console is the prompt's.
    for number in count():
        message, streams, _, _ = socket.recv_fds(parent, LONGEST_COMMAND, STREAMS + 1)
        if not message:
            return
        arguments = tuple(json.loads(message)), *streams
        threading.Thread(target=_run, args=arguments, name=str(number), daemon=True).start()


def _run(command: tuple[str, ...], stdin: int, stdout: int, stderr: int, caller: int) -> None:
    ended, status = threading.Event(), 1
    threading.Thread(target=_await_end, args=(stdin, ended), daemon=True).start()
    with suppress(ConnectionError), socket.socket(fileno=caller) as line:
        with open(stdout, "wb") as output, open(stderr, "w") as errors, _logging_to(errors):
            try:
                with _turn(command):
                    import_module(command[0]).main(output, ended, *command[1:])
                status = 0
            except FlidsError as error:
                print(f"flids: {error}", file=errors)
            except Exception:
                traceback.print_exc(file=errors)
        line.send(b"%d" % status)


def _turn(command: tuple[str, ...]) -> threading.Lock:
    if command[0] == TRAINER:
        with in_turn(RUN):  # See programs.without_training.
            pass
    return _turns[command]


@contextmanager
def _logging_to(errors: TextIO) -> Iterator[None]:
    """For the threads that have this one's name."""
    handler, name = logging.StreamHandler(errors), threading.current_thread().name
    handler.setFormatter(logging.Formatter(LOG_FORMAT))
    handler.addFilter(lambda record: record.threadName == name)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


def _await_end(stdin: int, ended: threading.Event) -> None:
    with open(stdin, "rb", buffering=0) as stream, suppress(ConnectionError):
        stream.read(1)
    ended.set()
