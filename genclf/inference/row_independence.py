"""Refuse a hand-written model in which a row's density depends on the rest of its batch.

Only the sites in the row plate are compared, at fixed parameters. So a prior may be scaled from
the rows: that changes the draws, but not how a new row is scored under them.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from genclf.inference.row_model import RowModel
from genclf.likelihoods.determinism import check_not_random, generic_points
from genclf.likelihoods.tracing import Fixed, probe
from genclf.runtime.internals import Intercept
from genclf.runtime.pyro_state import isolated

_MOST_ROWS = 256
_N_POINTS = 2
_SAME_ARITHMETIC = 1e-10
_WAY_OUT = (
    "Each row must be scored on its own. Compute such constants once, outside the function, or "
    "transform the columns before the model in a scikit-learn Pipeline."
)


class _Batch(NamedTuple):
    cause: str  # of a difference from the first batch
    cells: Tensor  # for each place in the batch, the row whose cells it has
    labels: Tensor  # and the row whose label it has
    compared: slice = slice(None)
    rounds_alike: bool = False  # the compared rows have their old places, in as long a batch


def check_rows_are_independent(model: RowModel, x: Tensor, y: Tensor) -> None:
    """A label of -1 is an unlabeled row."""
    rows = _varied_rows(x, y)
    x, y = x[rows], y[rows].clamp(min=0)
    twice = x.repeat(2, 1)
    try:
        probe(model, twice, y.repeat(2))
    except Exception as error:
        raise ValueError(
            f"The model fails on a batch of another length, with {error!r}. It must read every "
            "value that belongs to a row from x, and size its row plate with len(x)."
        ) from error
    if not twice.allclose(x.repeat(2, 1), rtol=0, atol=0, equal_nan=True):
        raise ValueError("The model changes x in place. Work on a copy, as with `x = x.clone()`.")
    check_not_random(partial(model, x, y))
    for values in generic_points(partial(model, x, y), _N_POINTS):
        point = {name: values[name] for name in values.keys() - model.layout.row_sites}
        _compare_batches(model, point, x, y)
        try:
            _site_terms(model, point, x, None)
        except Exception as error:
            raise ValueError(
                f"The model fails with y=None, as in prediction, with {error!r}. It must use only "
                "the value that its label site returns, and no statistic of y. Compute such "
                "constants once, outside the function."
            ) from error
        _compare_batches(model, point, x, None)
        if (gapped := _with_gaps(model, point, x, y)) is not None:
            _compare_batches(model, point, gapped, y)


def _with_gaps(model: RowModel, point: dict[str, Tensor], x: Tensor, y: Tensor) -> Tensor | None:
    """New rows may lack cells that all training rows had. None if the model cannot take gaps."""
    rows, columns = torch.meshgrid(*map(torch.arange, x.shape), indexing="ij")
    gapped = x.where((rows + columns) % 3 > 0, torch.nan)
    try:
        _site_terms(model, point, gapped, y)
    except Exception:
        return None
    return gapped


def _varied_rows(x: Tensor, y: Tensor) -> Tensor:
    """Evenly spaced rows, with each class, and each column's extremes and missing cells."""
    spaced = torch.arange(0, len(x), -(-len(x) // _MOST_ROWS))
    lowest, highest = x.nan_to_num(torch.inf).argmin(0), x.nan_to_num(-torch.inf).argmax(0)
    special = torch.cat([x.isnan().byte().argmax(0), lowest, highest])[: 3 * _MOST_ROWS]
    of_classes = torch.stack([(y == label).byte().argmax() for label in y.unique()])
    return torch.cat([spaced, special, of_classes]).unique()


def _batches(n_rows: int) -> Iterator[_Batch]:
    rows, middle = torch.arange(n_rows), n_rows // 2
    others = "the other rows of its batch, as with x.mean(), x.max(), a sort or a cumulative sum"
    labels = "the labels of the other rows, as with class counts or class means"
    for kept, copied in ((slice(middle, None), n_rows - 1), (slice(middle), 0)):
        mixed = torch.full_like(rows, copied)
        mixed[kept] = rows[kept]
        yield _Batch(others, mixed, rows, kept, True)
        yield _Batch(labels, rows, mixed, kept, True)
    yield _Batch("its position in the batch", rows.flip(0), rows.flip(0))
    yield _Batch("the number of rows in its batch, as with len(x)", rows.repeat(2), rows.repeat(2))
    for few in (rows[:1], rows[middle : middle + 2], rows[-1:]):
        yield _Batch(others, few, few)


def _compare_batches(
    model: RowModel, point: dict[str, Tensor], x: Tensor, y: Tensor | None
) -> None:
    roundings = {torch.finfo(torch.float64).eps}

    def note(operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = operation(*args, **kwargs)
        if isinstance(result, Tensor) and result.is_floating_point():
            roundings.add(torch.finfo(result.dtype).eps)
        return result

    with Intercept(note):
        whole = _site_terms(model, point, x, y)
    loose = max(*roundings, torch.finfo(torch.float32).eps) ** 0.5
    for batch in _batches(len(x)):
        try:
            terms = _site_terms(model, point, x[batch.cells], y if y is None else y[batch.labels])
        except Exception:  # prediction on such a batch fails aloud too, and so is never wrong
            continue
        tolerance = _SAME_ARITHMETIC if batch.rounds_alike and len(roundings) == 1 else loose
        for name, expected in whole.items():
            finite = expected[expected.isfinite()].abs()
            slack = tolerance * (1 + (float(finite.median()) if len(finite) else 0))
            found = terms[name][..., batch.compared]
            expected = expected[..., batch.cells[batch.compared]]
            close = found.isclose(expected, rtol=tolerance, atol=slack)
            if not (close | ~(found.isfinite() | expected.isfinite())).all():
                raise ValueError(
                    f"At site {name!r}, a row's density depends on {batch.cause}. Its prediction "
                    f"would change with the rows that are passed beside it. {_WAY_OUT}"
                )


def _site_terms(
    model: RowModel, point: dict[str, Tensor], x: Tensor, y: Tensor | None
) -> dict[str, Tensor]:
    """Each row site's log density: (*enumerated, rows)."""
    with isolated(), Fixed(point):
        terms = model.row_terms(x, y)
    return {
        name: log_prob.detach().double().expand(*log_prob.shape[:-1], len(x))
        for name, (log_prob, _) in terms.items()
    }
