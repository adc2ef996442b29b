"""Run the benchmarks: python -m experiments.benchmarks [part[:pattern of job names] ...]."""

import os
import platform
import sys
from importlib import import_module
from importlib.metadata import version

PARTS = ("targets", "shapes", "analysis", "memory", "sampling", "cluster")


def main() -> None:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("scikit-learn", "numpy", "torch"))
    print(f"{os.cpu_count()} cores, {platform.machine()}, {libraries}")
    for argument in sys.argv[1:] or PARTS:
        part, _, only = argument.partition(":")
        if part not in PARTS:
            sys.exit(f"Unknown part {part!r}. Choose from {', '.join(PARTS)}.")
        print(f"\n## {part}\n", flush=True)
        import_module(f"experiments.benchmarks.{part}").main(only)


if __name__ == "__main__":
    main()
