"""Refuse a user's function that does not follow from its sample sites alone."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Distribution, Transform

from genclf.distributions.supports import (
    onto_support,
)
from genclf.likelihoods.tracing import Fixed, is_latent
from genclf.runtime.internals import Intercept
from genclf.runtime.pyro_state import isolated

_RERUNS = 30  # of a function that uses torch's generator, since light dropout may often agree


class _Generic(Fixed):
    """Give continuous sites random values of moderate size. Zeros would hide what they multiply."""

    def _pyro_sample(self, site: dict[str, Any]) -> None:
        if is_latent(site) and site["value"] is None and not site["fn"].support.is_discrete:
            transform = onto_support(site["fn"])
            site["value"] = transform(torch.randn(transform.inverse_shape(site["fn"].shape())) / 2)


def generic_points(program: Callable[[], Any], n_points: int) -> Iterator[dict[str, Tensor]]:
    """Up to `n_points` sets of values of the latent sites, at which the program runs."""
    for seed in range(4 * n_points):
        try:
            with isolated(seed), _Generic({}) as run:
                program()
        except (ArithmeticError, RuntimeError, ValueError):  # such as a failed Cholesky
            continue
        yield {name: site["value"] for name, site in run.sites.items() if is_latent(site)}
        if not (n_points := n_points - 1):
            return


def check_not_random(program: Callable[[], Any]) -> None:
    """With all its sites fixed, a program must give the same distributions on every run."""
    for point in generic_points(program, 1):
        before = {name: value.clone() for name, value in point.items()}
        first, used_generator = _run(program, point, 0)
        if changed := [name for name in point if not _are_same([point[name]], [before[name]])]:
            raise ValueError(
                f"The function changes the value of site {changed[0]!r} in place, so its prior "
                "would score another value. Write `a = a + b` and not `a += b`."
            )
        for seed in range(1, 1 + (_RERUNS if used_generator else 1)):
            again = _run(program, point, seed)[0]
            for part, tensors in first.items():
                if not _are_same(tensors, again.get(part, [])):
                    raise ValueError(
                        f"The function is random by itself: {part} changes from run to run while "
                        f"the parameters stay the same. {_cause(program, point)} Draw random "
                        "constants once, outside the function, turn dropout off with .eval(), and "
                        "give unknown quantities a prior with pyro.sample."
                    )


def check_keeps_no_buffer(program: Callable[[], Any]) -> None:
    """A later run must leave alone what an earlier one returned."""
    runs = []
    for point in generic_points(program, 2):
        tensors = [tensor for part in _run(program, point, 0)[0].values() for tensor in part]
        runs.append((tensors, [tensor.clone() for tensor in tensors]))
    if runs and not _are_same(*runs[0]):
        raise ValueError(
            "The function writes its parameters into a tensor that was made outside it, so each "
            "draw would overwrite the last. Make that tensor inside the function."
        )


def _run(
    program: Callable[[], Any], point: dict[str, Tensor], seed: int
) -> tuple[dict[str, list[Tensor]], bool]:
    """The tensors of each site and of the result, and whether torch's generator moved."""
    with isolated(seed), Fixed(point) as run:
        state = torch.get_rng_state()
        returned = program()
        used_generator = not torch.get_rng_state().equal(state)
    parts = {f"site {name!r}": [site["fn"], site["value"]] for name, site in run.sites.items()}
    if isinstance(returned, Distribution):
        parts["the distribution that it returns"] = [returned]
    return {name: list(_tensors_in(part, set())) for name, part in parts.items()}, used_generator


def _tensors_in(value: Any, seen: set[int]) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors_in(item, seen)
    elif isinstance(value, Distribution | Transform) and id(value) not in seen:
        seen.add(id(value))
        yield from _tensors_in(list(vars(value).values()), seen)


def _are_same(first: list[Tensor], second: list[Tensor]) -> bool:
    return len(first) == len(second) and all(
        one.shape == other.shape and one.allclose(other, rtol=1e-6, atol=0, equal_nan=True)
        for one, other in zip(first, second, strict=True)
    )


def _cause(program: Callable[[], Any], point: dict[str, Tensor]) -> str:
    names = []

    def note(operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if torch.Tag.nondeterministic_seeded in operation.tags:
            names.append(str(operation).split(".")[1].rstrip("_"))
        return operation(*args, **kwargs)

    with isolated(), Fixed(point), Intercept(note):
        program()
    if not names:
        return "It may use numpy.random or random, or keep state between calls."
    return f"It calls torch's {names[0]}{', as dropout does' * (names[0] == 'bernoulli')}."
