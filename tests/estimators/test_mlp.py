import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris, make_circles
from sklearn.metrics import log_loss

from genclf.data.datasets import load_penguins
from genclf.discriminative.mlp_network import Network
from genclf.estimators.mlp import MLPClassifier

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("sizes", [[5, 3], [5, 7, 3], [5, 7, 4, 3]])
def test_the_backward_pass_equals_autograd(sizes, is_sparse):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(11, 5)).astype(np.float32), rng.random(11, np.float32)
    codes = rng.integers(3, size=11)
    network = Network(sizes, np.array([0.2, 0.3, 0.5]), is_sparse, seed=0)
    network.parameters.numpy()[:] = rng.normal(size=len(network.parameters))
    network.backward(sparse.csr_array(X) if is_sparse else X, codes, weights)

    layers = [
        [torch.tensor(part, requires_grad=True) for part in layer]
        for layer in network.as_layers(network.parameters)
    ]
    values = torch.from_numpy(X).double()
    for index, (matrix, bias) in enumerate(layers):
        values = (values.relu() if index else values) @ matrix + bias
    losses = torch.nn.functional.cross_entropy(values, torch.from_numpy(codes), reduction="none")
    (losses * torch.from_numpy(weights)).sum().backward()
    found = network.as_layers(network.gradient)
    found[-1][1][:] -= np.log([0.2, 0.3, 0.5])
    for (matrix, bias), (slopes, bias_slopes) in zip(layers, found, strict=True):
        assert_allclose(slopes, matrix.grad, atol=1e-4)
        assert_allclose(bias_slopes, bias.grad, atol=1e-4)


def test_defaults_fit_penguins():
    X, y = load_penguins()
    model = MLPClassifier().fit(X[::2], y[::2])
    assert log_loss(y[1::2], model.predict_proba(X[1::2])) < 0.1


def test_defaults_fit_thirty_rows():
    X, y = load_iris(return_X_y=True)
    model = MLPClassifier().fit(X[::5], y[::5])
    assert model.score(X, y) > 0.9
    assert log_loss(y, model.predict_proba(X)) < 0.25


@pytest.mark.parametrize("n_rows", [100, 4000])
def test_defaults_learn_a_curved_boundary(n_rows):
    X, y = make_circles(n_rows + 500, noise=0.1, factor=0.4, random_state=0)
    assert MLPClassifier().fit(X[500:], y[500:]).score(X[:500], y[:500]) > 0.97


@pytest.mark.parametrize("n_rows", [100, 3000])
def test_early_stopping_does_not_learn_noise(n_rows):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n_rows + 500, 20)), rng.integers(2, size=n_rows + 500)
    model = MLPClassifier().fit(X[500:], y[500:])
    assert model.n_iter_ < 60
    assert log_loss(y[:500], model.predict_proba(X[:500])) < np.log(2) + 0.05


@pytest.mark.parametrize("n_rare", [1, 2, 4])
def test_a_rare_class_is_learned(n_rare):
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], [100, 100, n_rare])
    centres = np.array([[0, 0], [1.5, 0], [0, 8]])
    model = MLPClassifier().fit(centres[y] + rng.normal(size=(len(y), 2)), y)
    assert_array_equal(model.predict(centres[2:]), [2])


def test_a_table_of_counts_gives_its_frequencies():
    X, y = pd.DataFrame({"group": ["a", "a", "b", "b"]}), [0, 1, 0, 1]
    model = MLPClassifier().fit(X, y, sample_weight=[900, 100, 300, 700])
    assert_allclose(model.predict_proba(X[::2])[:, 1], [0.1, 0.7], atol=0.03)


def test_fractional_weights_move_the_probabilities():
    y = np.arange(400) % 2
    model = MLPClassifier().fit(np.arange(400)[:, None] // 200, y, np.where(y, 0.3, 1.2))
    assert_allclose(model.predict_proba([[0], [1]])[:, 1], 0.2, atol=0.03)


def test_the_seed_decides_the_fit_and_every_epoch_runs_without_early_stopping():
    X, y = load_iris(return_X_y=True)
    models = [
        MLPClassifier(max_epochs=30, early_stopping=False, random_state=seed).fit(X, y)
        for seed in (1, 1, 2)
    ]
    first, again, other = (model.predict_proba(X) for model in models)
    assert_array_equal(first, again)
    assert abs(first - other).max() > 1e-4
    assert models[0].n_iter_ == 30


@pytest.mark.parametrize(
    "setting",
    [
        {"hidden_layer_sizes": (10, 0)},
        {"hidden_layer_sizes": (10**5, 10**5)},
        {"batch_size": "all"},
        {"max_epochs": 0},
        {"early_stopping": "yes"},
        {"random_state": -1},
        {"learning_rate": 1e30},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        MLPClassifier(**setting).fit(*load_iris(return_X_y=True))
