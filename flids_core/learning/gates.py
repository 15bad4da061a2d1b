"""Gate alignment: how a GRU, an LSTM and an RNN share one vector, laid out for the LSTM."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from flids_core.federation.basis import Basis, Change
from flids_core.site.cells import Cell

if TYPE_CHECKING:
    from flids_core.learning.architecture import Architecture

LSTM_GATES = ("input", "forget", "candidate", "output")
# Each cell's gates in Keras's order, as sums of the LSTM's gates.
GATES: dict[Cell, tuple[dict[str, float], ...]] = {
    "lstm": tuple({gate: 1.0} for gate in LSTM_GATES),
    # A GRU keeps z of its state and takes in 1 - z: its update gate is the forget gate, and
    # negated it is the input gate.
    "gru": ({"forget": 0.5, "input": -0.5}, {"output": 1.0}, {"candidate": 1.0}),
    "rnn": ({"candidate": 1.0},),
}
# The blocks of a sum that each cell moves, and those of them that one step gives no gradient.
MOVED = {"lstm": set(LSTM_GATES), "gru": {"forget", "candidate", "output"}, "rnn": {"candidate"}}
IDLE_IN_ONE_STEP = {"lstm": {"input"}, "gru": {"output"}, "rnn": set()}
RECURRENT_KERNEL = "recurrent_kernel"


class Gates:
    """The adapter for an architecture of the three recurrent nets."""

    def __init__(self, architecture: "Architecture") -> None:
        self._architecture = architecture
        self._recurrent = [one.name for one in architecture.variables].index(RECURRENT_KERNEL)
        # Keras lists a cell's kernel just before that one, and its bias just after.
        self._cell = slice(self._recurrent - 1, self._recurrent + 2)

    def weights_of(self, parts: list[Any], cell: Cell, ops: Any) -> list[Any]:
        """Training differentiates through this, so no way back has to be written."""

        def own(part: Any) -> Any:
            blocks = _by_gate(part, ops)
            gates = [
                sum(share * blocks[source] for source, share in gate.items())
                for gate in GATES[cell]
            ]
            return ops.concatenate(gates, axis=-1)

        weights = list(parts)
        if cell != "lstm":
            weights[self._cell] = map(own, parts[self._cell])
        if self._architecture.steps == 1:
            width = weights[self._recurrent].shape[1]
            shape = width // len(GATES[cell]), width
            weights[self._recurrent] = ops.zeros(shape, dtype="float32")
        return weights

    def read_by(self, cell: Cell) -> NDArray[np.bool_]:
        return self._positions({source for gate in GATES[cell] for source in gate})

    def basis(self, cell: Cell) -> Basis:
        """A GRU moves the input and forget blocks by exact opposites.

        So the forget block of a sum has half their difference, and the input block their mean,
        which only an LSTM moves.
        """
        is_one_step = self._architecture.steps == 1
        moved = MOVED[cell] - (IDLE_IN_ONE_STEP[cell] if is_one_step else set())
        # With nothing to forget, an LSTM's input gate alone does what a GRU's update gate does.
        difference = [-1.0, 0.0] if is_one_step and cell == "lstm" else [-0.5, 0.5]
        project, restore = self._mixing([[0.5, 0.5], difference]), self._mixing([[1, -1], [1, 1]])
        return Basis(self._positions(moved), project, restore)

    def _mixing(self, matrix: list[list[float]]) -> Callable[[Change], Change]:
        """Replaces the input and forget blocks by these combinations of them."""
        inputs, forgets = (
            np.flatnonzero(self._positions({gate}) & ~self._positions(set()))
            for gate in ("input", "forget")
        )

        def mix(change: Change) -> Change:
            mixed = np.array(change, dtype=np.float32)
            pair = mixed[inputs], mixed[forgets]
            mixed[inputs], mixed[forgets] = (a * pair[0] + b * pair[1] for a, b in matrix)
            return mixed

        return mix

    def _positions(self, gates: set[str]) -> NDArray[np.bool_]:
        """Those of these gates, and all outside the cell."""
        positions = np.ones(self._architecture.size, dtype=np.bool_)
        for part in self._architecture.parts(positions)[self._cell]:
            for gate, block in _by_gate(part, np).items():
                block[...] = gate in gates
        return positions


def _by_gate(part: Any, ops: Any) -> dict[str, Any]:
    return dict(zip(LSTM_GATES, ops.split(part, len(LSTM_GATES), axis=-1), strict=True))
