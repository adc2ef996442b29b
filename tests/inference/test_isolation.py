"""Fits leave each other, and the user's global state, alone."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from joblib import Parallel, delayed
from pyro.poutine.runtime import _PYRO_STACK
from rich.console import Console
from threadpoolctl import threadpool_info, threadpool_limits

import genclf as gc
from genclf.runtime import progress, threads
from tests.families import dataset
from tests.programs import independent

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SHORT = gc.NUTS(draws=10, warmup=5, chains=2)


def global_state():
    return (
        torch.get_rng_state().tolist(),
        np.random.get_state()[1].tolist(),
        torch.get_default_dtype(),
        torch.get_num_threads(),
        [pool["num_threads"] for pool in threadpool_info()],
        {name: value.tolist() for name, value in pyro.get_param_store().items()},
        list(_PYRO_STACK),
        torch.distributions.Distribution._validate_args,
        pyro.distributions.util.is_validation_enabled(),
    )


def fit_and_predict(seed, inference=SHORT):
    X, y = dataset("normal")
    model = gc.NaiveBayes(gc.StudentT(), inference=inference, random_state=seed).fit(X, y)
    model.sample(3)
    return model.predict_proba(X)


@pytest.mark.parametrize("inference", [SHORT, gc.SVI(max_steps=5), "map"])
def test_state_is_left_as_it_was(inference):
    with pyro.get_param_store().scope():
        pyro.param("loc", torch.ones(2))
        before = global_state()
        with pyro.poutine.trace() as outer, torch.no_grad():
            fit_and_predict(None, inference)
        assert not outer.trace.nodes
        assert global_state() == before


def test_an_interrupt_leaves_state_clean():
    calls = iter(range(10**6))

    def interrupted(n_classes, n_features):
        if next(calls) == 8:
            pyro.plate("stranded", 2, dim=-1).__enter__()
            raise KeyboardInterrupt
        return independent(dist.Normal)(n_classes, n_features)

    before = global_state()
    with pytest.raises(KeyboardInterrupt):
        gc.NaiveBayes(gc.PyroLikelihood(interrupted)).fit(*dataset("normal"))
    assert global_state() == before
    with pyro.plate("free", 2, dim=-1) as indices:
        assert len(indices) == 2


def test_a_seed_gives_one_result_also_in_threads_and_processes():
    expected = [fit_and_predict(seed) for seed in (0, 1)]
    assert not np.array_equal(*expected)
    before = global_state()
    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_array_equal(list(pool.map(fit_and_predict, (0, 1))), expected)
    assert global_state() == before
    in_processes = Parallel(2)(delayed(fit_and_predict)(seed) for seed in (0, 1))
    np.testing.assert_allclose(in_processes, expected, atol=1e-9)


def test_thread_limits_are_respected():
    with threadpool_limits(1):
        assert threads.allowed_workers() == 1


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_only_in_a_terminal(monkeypatch, terminal):
    screen = io.StringIO()
    monkeypatch.setattr(
        progress, "Console", lambda **_: Console(file=screen, force_terminal=terminal, _environ={})
    )
    monkeypatch.setattr(progress, "QUIET_SECONDS", -1)
    fit_and_predict(0, "map")
    assert ("Optimising" in screen.getvalue()) == terminal
    assert bool(screen.getvalue()) == terminal
