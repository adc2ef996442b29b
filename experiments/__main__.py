"""Run the experiments, print their figures, and write their plots to experiments/output/."""

import argparse
import time
from importlib import import_module

NAMES = (
    "lecture",
    "ng_jordan",
    "isl",
    "map_against_bayes",
    "defaults",
    "discrete_defaults",
    "calibration",
    "against_pyro",
    "coverage",
    "loo_prior",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer splits, so noisier figures")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)}; default all")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.names if name not in NAMES]:
        parser.error(f"no experiment is named {unknown[0]!r}; choose from {', '.join(NAMES)}")
    for name in arguments.names or NAMES:
        print(f"\n===== {name} =====", flush=True)
        start = time.monotonic()
        import_module(f"experiments.{name}").main(arguments.quick)
        print(f"\n{name} took {time.monotonic() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
