"""The edge's second process: it takes part in the rounds, at a low priority."""

import hashlib
import logging
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from threading import Event, Thread, current_thread
from typing import TYPE_CHECKING, BinaryIO

import httpx

from edge_servers.ledger import StoredLedger
from edge_servers.setup import EdgeSetup, start_logging
from flids_core.errors import FlidsError, one_line_errors
from flids_core.federation.participant import Participant
from flids_core.federation.private_participant import PrivateParticipant
from flids_core.problems import ProblemLog
from flids_core.site.keys import EdgeKeys

if TYPE_CHECKING:
    from edge_servers.learner import EdgeLearner

RETRY_SECONDS = 1.0
NICENESS = 10
"""Detection comes first, but a busy switch on the same cores must not starve the rounds."""


def take_part(participant: Participant, client: httpx.Client, ended: Event) -> None:
    problems = ProblemLog("rounds are waiting: %s", logging.WARNING)
    while not ended.is_set():
        try:
            instruction = client.get("/rounds").raise_for_status().content
            reply = instruction and not ended.is_set() and participant.respond(instruction)
            if reply and not ended.is_set():
                answer = client.post("/rounds", content=reply)
                if answer.status_code != httpx.codes.CONFLICT:
                    answer.raise_for_status()
            problems.clear()
        except (httpx.HTTPError, FlidsError) as error:
            problem = error.response.text if isinstance(error, httpx.HTTPStatusError) else error
            problems.add(str(problem).strip(), time.monotonic())
            ended.wait(RETRY_SECONDS)


def participant_for(setup: EdgeSetup, learner: "EdgeLearner") -> Participant:
    start, learned = setup.start, setup.learned()
    kind: Callable[..., Participant] = Participant
    if setup.site.rounds.privacy is not None:
        kind = partial(PrivateParticipant, ledger=StoredLedger(setup.site.rounds, setup.folder))
    return kind(
        _keys_for_lineage(setup.keys, setup.lineage),
        setup.site.rounds,
        learner,
        start.weights,
        start.architecture.basis(setup.own.cell),
        resume=(learned.weights, learned.metadata["round"]) if learned else None,
        adopted=learner.adopted.fingerprints,
        migrate=setup.migrated,
    )


def _keys_for_lineage(keys: EdgeKeys, lineage: str) -> EdgeKeys:
    """A model learned from another beginning then fails to open, and the site starts afresh."""
    if not lineage:
        return keys
    sealing = tuple(
        hashlib.blake2b(lineage.encode(), key=bytes.fromhex(key)).hexdigest()
        for key in keys.shared.sealing
    )
    return keys.model_copy(update={"shared": keys.shared.model_copy(update={"sealing": sealing})})


def _end_with_the_edge() -> None:
    """Standard input is a socket to the edge, which closes however that process ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _train(setup: EdgeSetup, ended: Event) -> None:
    os.nice(NICENESS)
    from edge_servers.learner import EdgeLearner  # TensorFlow takes seconds: lower priority first.

    learner = EdgeLearner(setup)
    with setup.client() as for_verdicts, setup.client() as for_rounds:
        follow = partial(learner.labeller.follow, for_verdicts, ended)
        follower = Thread(target=follow, name=current_thread().name, daemon=True)
        follower.start()
        try:
            take_part(participant_for(setup, learner), for_rounds, ended)
        finally:
            ended.set()
            follower.join()


def main(to_the_edge: BinaryIO, ended: Event, setup: str) -> None:
    """Until ``ended`` is set. The edge is told of the error that ends it sooner."""
    try:
        _train(EdgeSetup.model_validate_json(setup), ended)
    except Exception as error:
        to_the_edge.write((str(error) if isinstance(error, FlidsError) else repr(error)).encode())
        to_the_edge.flush()
        raise


if __name__ == "__main__":
    Thread(target=_end_with_the_edge, daemon=True).start()
    start_logging()
    output, sys.stdout = sys.stdout, sys.stderr
    with one_line_errors():
        main(output.buffer, Event(), sys.argv[1])
