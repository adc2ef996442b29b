"""Which part of the posterior each fitted cell, a class and a term, depends on."""

import numpy as np

from genclf.engines.parts import Partition
from genclf.engines.potential import Potential
from genclf.engines.whitening import Whitening

NONE, SEVERAL = -1, -2

Owners = dict[str, np.ndarray]  # by the names of `Target.fitted`: (classes, terms)


def owners_of(potential: Potential, whitening: Whitening, rng: np.random.Generator) -> Owners:
    """Move the parts that have each bit of their number set, and then the others."""
    partition = whitening.parts.local
    bits = np.arange(max(partition.n_parts - 1, 1).bit_length())[:, None]
    has_bit = (partition.of_coordinate >> bits & 1).astype(bool)
    moved = np.concatenate([has_bit, ~has_bit, np.zeros_like(has_bit[:1])])
    vectors = whitening.vectors(rng.normal(size=(1, moved.shape[1])) / 10)
    fitted = potential.fitted(
        vectors + whitening.local_moves(moved * rng.normal(size=moved.shape) / 3)
    )
    owners = {}
    for name, values in fitted.items():
        changed = ~np.isclose(values[:-1], values[-1], 1e-12, 0, equal_nan=True).all(axis=-1)
        with_bit, without = np.split(changed, 2)
        owners[name] = np.select(
            [(with_bit & without).any(0), ~changed.any(0)],
            [SEVERAL, NONE],
            (with_bit << bits[..., None]).sum(0).clip(max=partition.n_parts - 1),
        )
    return owners


def in_any_cell(flags: dict[str, np.ndarray], owners: Owners, partition: Partition) -> np.ndarray:
    """From flags (lanes, classes, terms) for each name, to (lanes, parts)."""
    found = []
    for name, flagged in flags.items():
        owner = owners[name] if partition.n_parts > 1 else np.zeros_like(owners[name])
        by_part = np.zeros((len(flagged), partition.n_parts + 2), bool)  # SEVERAL and NONE last
        lanes, *cells = np.nonzero(flagged)
        by_part[lanes, owner[tuple(cells)]] = True
        found.append(by_part[:, :SEVERAL] | by_part[:, [SEVERAL]])
    return np.any(found, axis=0)
