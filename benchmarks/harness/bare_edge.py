"""Edges with no net: real clients of the round, whose training adds a constant to each weight."""

import os
import signal
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from edge_servers.adopted import AdoptedModels
from edge_servers.setup import EdgeSetup
from edge_servers.trainer import take_part
from flids_core.federation.basis import Basis
from flids_core.federation.participant import Participant, Trained
from flids_core.messages import round_messages

STEP = 0.01
SIZE = 2000


class BareEdge(Participant):
    """An edge that takes part in real rounds, and whose training only adds a constant."""

    def __init__(self, folder, size=SIZE, on_instruction=lambda kind: None):
        self.setup = EdgeSetup(folder=Path(folder))
        self.weights, self.round = np.zeros(size, np.float32), 0
        self._on_instruction = on_instruction
        settings = self.setup.site.rounds
        self.adopted, basis = AdoptedModels(self.setup.folder), Basis(np.ones(size, bool))
        known = self.adopted.fingerprints
        super().__init__(self.setup.keys, settings, self, self.weights, basis, adopted=known)

    def respond(self, instruction):
        self._on_instruction(round_messages.read_instruction(instruction).kind)
        return super().respond(instruction)

    def train(self, weights, round, proximal):
        return Trained(weights + STEP, 100, 0.5)

    def judge(self, candidate, current):
        return True

    def adopt(self, weights, round):
        self.adopted.add(weights)
        self.weights, self.round = weights, round


@contextmanager
def bare_edges(site, names, size=SIZE):
    ended = threading.Event()

    def check(_):
        if ended.is_set():
            raise InterruptedError

    def run(edge):
        """Closed by another thread, a client could read from a socket that took its number."""
        with suppress(InterruptedError), edge.setup.client() as client:
            for hooks in client.event_hooks.values():
                hooks.append(check)
            take_part(edge, client, threading.Event())

    edges = {name: BareEdge(site.edge(name).folder, size) for name in names}
    for edge in edges.values():
        threading.Thread(target=run, args=(edge,), daemon=True).start()
    try:
        yield edges
    finally:
        ended.set()


if __name__ == "__main__":
    folder, step, fate = sys.argv[1:]

    def meet_fate(kind):
        if kind == step:
            print(f"{fate} at {step}", flush=True)
            os.kill(os.getpid(), signal.Signals[fate])

    doomed = BareEdge(folder, on_instruction=meet_fate)
    take_part(doomed, doomed.setup.client(), threading.Event())
