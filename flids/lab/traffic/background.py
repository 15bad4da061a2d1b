"""The process that runs every host's services, and the honest traffic between them."""

import random
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Thread

from edge_servers.schedule import Schedule
from flids.lab.hosts import SCHEDULE, Host, lab_hosts
from flids.lab.traffic.kinds import APP_VISITS, HONEST, TrafficKind
from flids.lab.traffic.run import TrafficRun
from flids.lab.traffic.services import start_services

MEAN_PAUSE_SECONDS = 4.0
LONGEST_SECONDS = 7 * 86_400
MOST_PLAYS_A_HOST = 200_000


def send_from_host(kind: TrafficKind, run: TrafficRun) -> None:
    """Send from the calling thread, which moves to the sender's network."""
    run.sender.enter()
    with suppress(OSError):  # The target may be blocked, or the switch not yet forwarding.
        kind.send(run)
    run.ended = time.time()


def _serve(host: Host) -> None:
    host.enter()
    start_services()


def _chatter(host: Host, others: list[Host], schedule: Schedule, rng: random.Random) -> None:
    habits = [rng.expovariate(1) for _ in HONEST]
    end = time.monotonic() + LONGEST_SECONDS
    for _ in range(MOST_PLAYS_A_HOST):
        time.sleep(rng.expovariate(1 / MEAN_PAUSE_SECONDS))
        if time.monotonic() > end:
            return
        [kind] = rng.choices(HONEST, habits)
        send_from_host(
            kind, kind.plan(host, rng.choice(others), rng.getrandbits(32), schedule=schedule)
        )


def _visit(host: Host, others: list[Host], schedule: Schedule, rng: random.Random) -> None:
    """A host's app has a regular client, on the same switch if it can, for a flood to hurt."""
    nearest = min(others, key=lambda other: (other.switch != host.switch, other.name < host.name))
    end = time.monotonic() + LONGEST_SECONDS
    for _ in range(MOST_PLAYS_A_HOST):
        time.sleep(rng.random() / APP_VISITS.rate[0])
        if time.monotonic() > end:
            return
        run = APP_VISITS.plan(nearest, host, rng.getrandbits(32), schedule=schedule)
        send_from_host(APP_VISITS, run)


def main(seed: int, *, chatter: bool) -> None:
    """Without ``chatter``, the only honest traffic is that of the apps' regular clients."""
    hosts, schedule = lab_hosts(), Schedule(SCHEDULE)
    with ThreadPoolExecutor() as pool:
        list(pool.map(_serve, hosts))
    print("serving", flush=True)
    for host in hosts:
        others = [other for other in hosts if other != host]
        for play, name in [(_visit, f"{host.name} app"), *[(_chatter, host.name)] * chatter]:
            rng = random.Random(f"{seed} {name}")
            Thread(target=play, args=(host, others, schedule, rng), daemon=True).start()
    signal.pause()


if __name__ == "__main__":
    main(int(sys.argv[1]), chatter="--chatter" in sys.argv)
