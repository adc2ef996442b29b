"""Run the experiments, print their figures, and write their plots to experiments/output/."""

import argparse
import inspect
import sys
from importlib import import_module

NAMES = ("lecture", "ng_jordan", "isl", "map_against_bayes", "defaults", "calibration", "loo_prior")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer splits, so noisier figures")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)}; default all")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.names if name not in NAMES]:
        parser.error(f"no experiment is named {unknown[0]!r}; choose from {', '.join(NAMES)}")
    for name in arguments.names or NAMES:
        print(f"\n===== {name} =====", flush=True)
        run = import_module(f"experiments.{name}").main
        if inspect.signature(run).parameters:
            run(arguments.quick)
        else:  # it reads its own command line
            sys.argv[1:] = ["--quick"] if arguments.quick else []
            run()


if __name__ == "__main__":
    main()
