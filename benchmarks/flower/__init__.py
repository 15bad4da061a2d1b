"""``flids evaluate`` in the clear, beside Flower's simulation with Keras clients."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.rows import BIN, UNSW_NB15, Row, data_file, peer_python, run
from flids.experiments.cluster import private_cluster
from flids.lab.sandbox import UNSHARE, check_machine

PEER, SERVER = "Flower 1.42", Path(__file__).with_name("server.py")
TIMES_SOONER, ACCURACY_MARGIN, REPEATS = 5, 0.003, 3
SILENT_FLOWER = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
ON_LOOPBACK = (*UNSHARE, "sh", "-c", 'ip link set lo up && "$@"', "sh")


def measure() -> Iterator[Row]:
    table = data_file(*UNSW_NB15)
    check_machine("make bench")
    # Flower averages only nets of one shape.
    options = "--cells", "lstm", "--averaging", "fedavg", "--clear", "--federated-only"
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        run(BIN / "python", "-m", "benchmarks.flower.prepare", table, folder)
        env = private_cluster(Path(folder)) | SILENT_FLOWER | {"SIMULATION_FOLDER": folder}
        for _ in range(REPEATS):
            ours = run(BIN / "flids", "evaluate", table, *options, "--json")
            theirs = run(*ON_LOOPBACK, peer_python("flower"), SERVER, env=env)
            accuracy = json.loads(ours.stdout)["federated"]["accuracy"]
            their_accuracy = float(Path(folder, "accuracy").read_text())
            runs.append((ours.seconds, theirs.seconds, accuracy, their_accuracy))
    seconds, their_seconds, accuracy, their_accuracy = map(median, zip(*runs, strict=True))
    what = "`flids evaluate`, UNSW-NB15, six LSTM edges, 20 rounds"
    is_met = seconds * TIMES_SOONER <= their_seconds
    yield Row(what, "s", seconds, PEER, their_seconds, f"{TIMES_SOONER} times less", is_met)
    yield Row(
        "Its test rows scored wrongly",
        "%",
        100 * (1 - accuracy),
        PEER,
        100 * (1 - their_accuracy),
        f"at most {100 * ACCURACY_MARGIN:.1f} points more",
        accuracy >= their_accuracy - ACCURACY_MARGIN,
    )
