"""Encrypting an update, adding six and decrypting the sum, beside ``phe`` and SecretFlow's HEU."""

import json
import platform
import secrets
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from benchmarks.rows import Row, peer_python, run
from flids_core.errors import FlidsError
from flids_core.federation.masks import Masks
from flids_core.federation.quantising import Levels
from flids_core.federation.sums import EncryptedSums, EncryptedTotal, Packing, Total
from flids_core.messages.rounds import Paillier, RoundSettings
from flids_core.site.keys import SharedKeys

EDGES, PARAMETERS, REPEATS = 6, 20_000, 5
KEY_BITS = (2048, 3072)
SLOT_BITS = RoundSettings().bits
TIMES_LESS, MOST_BYTES = 3, 3
HEU_SCRIPT = Path(__file__).with_name("zpaillier.py")


def measure() -> Iterator[Row]:
    if (platform.machine(), sys.version_info[:2]) != ("x86_64", (3, 11)):
        raise FlidsError("HEU is pinned for Python 3.11 on x86-64: make bench PYTHON=python3.11")
    limit = 2 ** (SLOT_BITS - 1) // EDGES
    updates = np.random.default_rng(0).integers(-limit, limit, (EDGES, PARAMETERS))
    for bits in KEY_BITS:
        keys, what = SharedKeys.generate(bits), f"Encrypt, add six and decrypt, {bits} bits"
        ours = statistics.median(_flids(keys, updates, "fast") for _ in range(REPEATS))
        heu = _heu(bits, SLOT_BITS)
        for name, theirs in (
            ("`phe`, at the same packing", _flids(keys, updates, "phe")),
            ("HEU, at the same packing", heu["microseconds"]),
        ):
            target, is_met = f"{TIMES_LESS} times less", TIMES_LESS * ours <= theirs
            yield Row(what, "µs a parameter", ours, name, theirs, target, is_met)
        size = Packing(PARAMETERS, SLOT_BITS, keys.modulus).upload_bytes / PARAMETERS
        yield Row(
            f"An upload, {bits} bits",
            "bytes a parameter",
            size,
            "HEU, at the same packing",
            heu["bytes"],
            f"at most {MOST_BYTES}",
            size <= MOST_BYTES,
        )


def _flids(keys: SharedKeys, updates: Levels, scheme: Paillier) -> float:
    """With packing, masks and the tag."""
    sums, size = EncryptedSums(keys, scheme), updates.shape[1]
    pairs = {secrets.token_hex(4): X25519PrivateKey.generate() for _ in updates}
    roster = {edge: secret.public_key().public_bytes_raw() for edge, secret in pairs.items()}
    total = EncryptedTotal(size, SLOT_BITS, keys.paillier.public_key)
    seeds, encrypting, adding = [], [], 0.0
    for (edge, secret), update in zip(pairs.items(), updates, strict=True):
        masks, agreeing = _timed(Masks.agree, edge, secret, roster, b"benchmark")
        upload, hiding = _timed(sums.hide, update, SLOT_BITS, masks)
        adding += _timed(total.add, upload)[1]
        encrypting.append(agreeing + hiding)
        seeds.append(masks.own)
    whole = Total(bytes(total), list(pairs), b"benchmark", seeds)
    opened, opening = _timed(sums.open, whole, size, SLOT_BITS)
    assert (opened == updates.sum(axis=0)).all(), "the sum is wrong"
    return (statistics.fmean(encrypting) + adding + opening) / size


def _heu(key_bits: int, slot_bits: int) -> dict[str, float]:
    sizes = map(str, (key_bits, slot_bits, EDGES, PARAMETERS))
    printed = run(peer_python("heu"), HEU_SCRIPT, *sizes).stdout.splitlines()
    return json.loads(next(line for line in printed if line.startswith("{")))  # It logs there too.


def _timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Its result, and microseconds of processor time."""
    start = time.process_time()
    return work(*arguments), 1e6 * (time.process_time() - start)
