"""The TensorFlow graphs that train and score, shared by all nets of one architecture.

They are not compiled with XLA, which takes longer for a graph than it saves in a usual run.
"""

from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from flids_core.learning.architecture import Architecture, Floats
from flids_core.learning.backend import BUILDING, keras, tf
from flids_core.learning.nets import keras_model, run
from flids_core.site.cells import Cell

GRADIENT_NORM_LIMIT = 5.0
BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-7
"""Keras's defaults for Adam."""

Built = TypeVar("Built")
_in_this_thread = partial(tf.experimental.function_executor_type, "SINGLE_THREADED_EXECUTOR")


def _built_once(build: Callable[..., Built]) -> Callable[..., Built]:
    """Threads that ask at the same time wait for the first, and share what it built."""
    cached = cache(build)

    def once(*key: Hashable) -> Built:
        with BUILDING:
            return cached(*key)

    return once


@_built_once
def scoring_graph(architecture: Architecture, cells: tuple[Cell, ...]) -> Callable[..., Any]:
    def score(x: Any, vector: Any) -> Any:
        by_cell = [_run(architecture, cell, vector, x)[0] for cell in cells]
        if architecture.outputs == 1:
            return tf.reduce_mean(tf.sigmoid(by_cell), axis=0)
        by_class = tf.reshape(by_cell, (len(cells), -1, architecture.outputs))
        return tf.reduce_mean(tf.nn.softmax(by_class), axis=0)

    rows = tf.TensorSpec((None, architecture.steps, architecture.features))
    return _trace(score, rows, tf.TensorSpec((architecture.size,)))


class DescentState(NamedTuple):
    """The variables of one fit, each as long as the vector."""

    vector: Any
    untrained: Any
    """What layers move by themselves, such as the averages of batch normalisation."""
    momentum: Any
    velocity: Any

    @classmethod
    def at(cls, weights: Floats) -> "DescentState":
        return cls(*map(tf.Variable, (weights, weights, *np.zeros((2, len(weights)), np.float32))))


class Descent:
    """AdamW on the vector, with many steps to a call. It keeps no state, so threads share it.

    ``Model.fit`` cannot train three nets through one vector, and is slower: see docs/speed.md.
    """

    def __init__(
        self, architecture: Architecture, cells: tuple[Cell, ...], batch_size: int
    ) -> None:
        self._architecture, self._cells = architecture, cells
        self._model = keras_model(architecture, cells[0])
        self._trained = np.any([architecture.held_by(cell) for cell in cells], axis=0)
        for part, one in zip(architecture.parts(self._trained), self._model.weights, strict=True):
            part &= one.trainable
        # With the size of a batch fixed, a third of the operations fold away.
        batches = tf.TensorSpec((None, batch_size, architecture.steps, architecture.features))
        by_row, by_step = tf.TensorSpec((None, batch_size)), tf.TensorSpec((None,))
        number, vector = tf.TensorSpec(()), tf.TensorSpec((architecture.size,))
        self.take_steps = _trace(
            self._steps,
            batches,
            DescentState.at(np.zeros(architecture.size, np.float32)),
            (by_row, by_row, tf.TensorSpec((None,), tf.int32)),
            (by_step, by_step),
            (number, number, vector),
        )

    def weights(self, state: DescentState) -> Floats:
        return np.asarray(np.where(self._trained, state.vector.numpy(), state.untrained.numpy()))

    def _steps(self, x: Any, state: DescentState, drawn: Any, schedule: Any, penalties: Any) -> Any:
        """The sum of the steps' losses, without penalties.

        ``drawn`` has each step's labels, shares and seed, and ``schedule`` its number from
        1 and its learning rate. ``penalties`` are the weight decay, and the proximal mu and anchor.
        """
        weight_decay, mu, anchor = penalties

        def step(at: Any, total: Any) -> Any:
            number, rate = (each[at] for each in schedule)
            vector = state.vector.read_value()
            loss, gradient = self._gradient(state, vector, *(each[at] for each in (x, *drawn)))
            gradient += mu * (vector - anchor)
            length = tf.sqrt(2 * tf.nn.l2_loss(gradient))
            state.vector.assign(vector * (1 - weight_decay * rate))
            # The kernel does in one pass what Keras's optimiser does in a dozen operations.
            tf.raw_ops.ResourceApplyAdam(
                var=state.vector.handle,
                m=state.momentum.handle,
                v=state.velocity.handle,
                beta1_power=BETA_1**number,
                beta2_power=BETA_2**number,
                lr=rate,
                beta1=BETA_1,
                beta2=BETA_2,
                epsilon=EPSILON,
                grad=gradient * (GRADIENT_NORM_LIMIT / tf.maximum(length, GRADIENT_NORM_LIMIT)),
            )
            if any(one.constraint for one in self._model.weights):
                parts = self._architecture.parts(state.vector, keras.ops)
                pairs = zip(self._model.weights, parts, strict=True)
                state.vector.assign(_flat([(one.constraint or tf.identity)(p) for one, p in pairs]))
            return at + 1, total + loss

        return tf.while_loop(lambda at, _: at < tf.size(schedule[0]), step, (0, 0.0))[1]

    def _gradient(
        self, state: DescentState, vector: Any, x: Any, y: Any, shares: Any, seed: Any
    ) -> tuple[Any, Any]:
        """A batch's loss, and the gradient of that and the layers' own penalties."""
        has_state = bool(self._model.non_trainable_weights)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(vector)
            whole = tf.where(self._trained, vector, state.untrained) if has_state else vector
            odds, after, penalties = zip(
                *(_run(self._architecture, cell, whole, x, seed) for cell in self._cells),
                strict=True,
            )
            loss = tf.reduce_mean(shares * self._cross_entropy(tf.stack(odds), y))
            objective = sum(penalties[0], loss)
        if has_state:
            state.untrained.assign(_flat(after[0]))
        return loss, tape.gradient(objective, vector)

    def _cross_entropy(self, logits: Any, y: Any) -> Any:
        """For each cell and row."""
        outputs = self._architecture.outputs
        if outputs == 1:
            return tf.nn.softplus(logits) - y * logits
        by_class = tf.nn.log_softmax(tf.reshape(logits, (len(self._cells), -1, outputs)))
        return -tf.reduce_sum(tf.one_hot(tf.cast(y, tf.int32), outputs) * by_class, axis=-1)


descent = _built_once(Descent)


def _run(architecture: Architecture, cell: Cell, vector: Any, x: Any, seed: Any = None) -> Any:
    weights = architecture.layer_weights(vector, cell, keras.ops)
    return run(keras_model(architecture, cell), weights, x, seed)


def _flat(parts: list[Any]) -> Any:
    return tf.concat([tf.reshape(part, [-1]) for part in parts], axis=0)


def _trace(function: Any, *signature: Any) -> Callable[..., Any]:
    with BUILDING, _in_this_thread():
        graph = tf.function(function, autograph=False).get_concrete_function(*signature)

    def call(x: Floats, *inputs: Any) -> Any:
        # An operation borrows an aligned array, whereas a graph would copy it, and then again.
        rows = tf.raw_ops.Identity(input=x)
        with _in_this_thread():
            return graph(rows, *inputs)

    return call
