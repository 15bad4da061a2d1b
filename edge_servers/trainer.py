"""The edge's second process: it takes part in the rounds, at a low priority."""

import hashlib
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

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


def take_part(participant: Participant, client: httpx.Client) -> None:
    problems = ProblemLog("rounds are waiting: %s", logging.WARNING)
    while True:
        try:
            instruction = client.get("/rounds").raise_for_status().content
            if instruction and (reply := participant.respond(instruction)):
                answer = client.post("/rounds", content=reply)
                if answer.status_code != httpx.codes.CONFLICT:
                    answer.raise_for_status()
            problems.clear()
        except (httpx.HTTPError, FlidsError) as error:
            problem = error.response.text if isinstance(error, httpx.HTTPStatusError) else error
            problems.add(str(problem).strip(), time.monotonic())
            time.sleep(RETRY_SECONDS)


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


def main(setup: EdgeSetup) -> None:
    os.nice(NICENESS)
    threading.Thread(target=_end_with_the_edge, daemon=True).start()
    start_logging()
    from edge_servers.learner import EdgeLearner  # TensorFlow takes seconds: lower priority first.

    learner = EdgeLearner(setup)
    threading.Thread(target=learner.labeller.follow, args=(setup.client(),), daemon=True).start()
    take_part(participant_for(setup, learner), setup.client())


if __name__ == "__main__":
    to_the_edge, sys.stdout = sys.stdout, sys.stderr
    with one_line_errors():
        try:
            main(EdgeSetup.model_validate_json(sys.argv[1]))
        except Exception as error:
            cause = str(error) if isinstance(error, FlidsError) else repr(error)
            print(cause, end="", file=to_the_edge, flush=True)
            raise
