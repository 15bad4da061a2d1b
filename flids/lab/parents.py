"""The two processes from which the lab forks its programs, so that it loads each library once.

The edges' parent holds the compiled packet path. The trainers' parent holds MSOINN's kernels and
TensorFlow, of which it runs nothing: a fork would lose the threads that an operation starts.
"""

import gc
import os
import socket
import sys
from contextlib import suppress
from importlib import import_module

from setproctitle import setproctitle

from edge_servers import forks
from flids.lab.hosts import RUN
from flids_core.learning.loading import own_this_process
from flids_core.site.storage import in_turn

FOR_EDGES = "flids.cli", "edge_servers.edge", "httpcore"


def _serve_edges(listener: socket.socket) -> list[str]:
    from edge_servers.compiling import compile_packet_path

    setproctitle("flids lab: the edges' parent")
    compile_packet_path()
    return forks.serve(listener)


def _serve_trainers(listener: socket.socket) -> list[str]:
    setproctitle("flids lab: the trainers' parent")
    own_this_process()
    with suppress(Exception):  # Each trainer then meets the error itself, and its edge reports it.
        import_module("edge_servers.learner")
        import_module("edge_servers.labels.guessing")
        from flids.compiling import compile_msoinn

        compile_msoinn()
    command = forks.serve(listener)
    with in_turn(RUN):  # See programs.without_training.
        return command


def main(edges: socket.socket, trainers: socket.socket) -> None:
    gc.disable()
    for module in FOR_EDGES:
        import_module(module)
    if os.fork():
        trainers.close()
        command = _serve_edges(edges)
    else:
        edges.close()
        command = _serve_trainers(trainers)
    gc.enable()
    forks.run(command)


if __name__ == "__main__":
    main(*(socket.socket(fileno=int(number)) for number in sys.argv[1:]))
