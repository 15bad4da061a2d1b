from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from flids import Proximal
from flids_core.learning import graphs
from flids_core.learning.architecture import RecurrentSizes
from flids_core.learning.backend import keras
from flids_core.learning.net import Net, cosine_decay
from flids_core.learning.nets import keras_model, load_architecture
from flids_core.site.cells import CELLS

SHAPE = load_architecture(None, 4, 3, RecurrentSizes(encoder=8, units=8, head=8))
RANDOM = np.random.default_rng(0)
X = RANDOM.random((1500, 4, 3), dtype=np.float32)
# Only a net that remembers the first step can tell.
RISING = X[:, -1, 0] > X[:, 0, 0]
TRAINING, UNSEEN = slice(1000), slice(1000, None)


def fit(net, steps=300, rows=TRAINING, **options):
    options = {"batch_size": 32, "learning_rate": 0.01, "seed": 0} | options
    return net.fit(X[rows], RISING[rows], steps=steps, **options)


def accuracy(cell, weights):
    net = Net(SHAPE, cell)
    net.weights = weights
    return np.mean((net.score(X[UNSEEN]) > 0.5) == RISING[UNSEEN])


@pytest.mark.parametrize("cell", CELLS)
class TestEveryCell:
    def test_a_blank_model_finds_nothing(self, cell):
        assert Net(SHAPE, cell).score(100 * X).max() < 0.5

    def test_it_learns_from_the_order_of_a_sequence(self, cell):
        net = Net(SHAPE, cell)
        first = fit(net)
        assert fit(net, steps=20, learning_rate=0.001) < first
        assert accuracy(cell, net.weights) > 0.9

    def test_weights_come_back_as_they_were_set(self, cell):
        net, weights = Net(SHAPE, cell), RANDOM.normal(size=SHAPE.size).astype(np.float32)
        net.weights = weights
        assert np.array_equal(net.weights, weights)

    def test_it_scores_as_a_plain_keras_model_with_the_mapped_weights(self, cell):
        net, model = Net(SHAPE, cell), keras_model(SHAPE, cell)
        net.weights = np.random.default_rng(1).normal(0, 0.5, SHAPE.size)
        model.set_weights(SHAPE.layer_weights(net.weights, cell))
        expected = 1 / (1 + np.exp(-model(X[:20]).numpy().ravel()))
        assert net.score(X[:20]) == pytest.approx(expected, abs=1e-6)

    def test_training_moves_what_the_cell_holds_and_nothing_else(self, cell):
        net = Net(SHAPE, cell)
        start = net.weights
        fit(net, steps=20, weight_decay=0.1)
        moved, held = net.weights != start, SHAPE.held_by(cell)
        assert not moved[~held].any()
        assert moved[held].mean() > 0.95


def test_the_steps_are_those_of_keras_adamw_with_a_clipped_gradient(monkeypatch):
    monkeypatch.setattr("flids_core.learning.net.ROWS_PER_CALL", 64)
    net, model = Net(SHAPE, "lstm"), keras.models.clone_model(keras_model(SHAPE, "lstm"))
    net.weights = np.random.default_rng(1).normal(0, 1.5, SHAPE.size)
    model.set_weights(SHAPE.layer_weights(net.weights, "lstm"))
    limit = graphs.GRADIENT_NORM_LIMIT
    optimiser = keras.optimizers.AdamW(0.01, weight_decay=0.3, global_clipnorm=limit)
    model.compile(optimiser, keras.losses.BinaryCrossentropy(from_logits=True), jit_compile=False)
    for _ in range(5):
        model.train_on_batch(X[:32], RISING[:32])
    fit(net, steps=5, rows=slice(32), weight_decay=0.3)
    expected = np.concatenate([part.ravel() for part in model.get_weights()])
    assert net.weights == pytest.approx(expected, abs=1e-4)


def test_a_grus_update_reaches_the_forget_gate_and_negated_the_input_gate():
    net = Net(SHAPE, "gru")
    start = net.weights
    fit(net, steps=20)
    entering, forgetting, _, _ = np.split(SHAPE.parts(net.weights - start)[2], 4, 1)
    assert np.abs(forgetting).max() > 0.01
    assert entering == pytest.approx(-forgetting, abs=1e-5)


def test_averaging_unlike_cells_teaches_all_three_about_sequences():
    nets, shared = [Net(SHAPE, cell) for cell in CELLS], SHAPE.initial_weights(0)
    holders = sum(SHAPE.held_by(cell).astype(int) for cell in CELLS)
    for round in range(12):
        for at, net in enumerate(nets):
            net.weights = shared
            fit(net, steps=30, rows=slice(at, 1000, 3), seed=round)
        shared = shared + sum(net.weights - shared for net in nets) / holders
    assert min(accuracy(cell, shared) for cell in CELLS) > 0.8


def test_one_vector_can_be_trained_to_serve_every_cell():
    net = Net(SHAPE, CELLS)
    fit(net, steps=400, learning_rate=0.02 * cosine_decay(np.arange(400) / 400))
    assert min(accuracy(cell, net.weights) for cell in CELLS) > 0.93


def test_a_seed_repeats_training_and_its_dropout_exactly():
    architecture = load_architecture(None, 4, 3, RecurrentSizes(0, 8, 8, dropout=0.5))
    nets = [Net(architecture, "rnn") for _ in range(3)]
    for net, seed in zip(nets, (1, 1, 2), strict=True):
        fit(net, steps=200, rows=slice(1), seed=seed)
    assert np.array_equal(nets[0].weights, nets[1].weights)
    assert not np.array_equal(nets[0].weights, nets[2].weights)
    assert np.ptp(nets[0].score(X[[5] * 8])) == 0


def test_a_proximal_term_holds_the_weights_at_its_anchor():
    net, anchor = Net(SHAPE, "lstm"), np.full(SHAPE.size, 0.3, np.float32)
    fit(net, proximal=Proximal(500, anchor))
    assert net.weights == pytest.approx(anchor, abs=0.02)


def test_nets_that_train_in_several_threads_do_not_disturb_each_other():
    def train(seed):
        net = Net(SHAPE, "rnn")
        fit(net, seed=seed)
        return net.weights.tobytes()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(train, range(4))) == list(map(train, range(4)))


def test_rows_without_weight_teach_nothing():
    net = Net(SHAPE, "rnn")
    fit(net, sample_weight=RISING[TRAINING])
    assert net.score(X).min() > 0.5


def test_other_numbers_of_rows_and_steps_need_no_new_graph(monkeypatch):
    net = Net(SHAPE, "rnn")
    fit(net, steps=1)
    net.score(X[:2])
    monkeypatch.setattr(graphs, "run", lambda *_: pytest.fail("the net was traced again"))
    for rows in (1, 7, 50):
        assert fit(net, steps=rows, rows=slice(rows)) > 0
        assert len(net.score(X[:rows])) == rows


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        (X[:0], [], "at least one"),
        (X[:3], [0, 1], "one label"),
        (X[:2, :2], [0, 1], "expected"),
        (X[:2] * np.nan, [0, 1], "finite"),
    ],
)
def test_bad_rows_are_refused_and_change_nothing(x, y, cause):
    net = Net(SHAPE, "rnn")
    start = net.weights
    with pytest.raises(ValueError, match=cause):
        net.fit(x, y, steps=3, batch_size=2, learning_rate=0.01, seed=0)
    assert net.weights is start
