# Each target makes the virtual environment that it needs.
PYTHON ?= python3
PYTHON_312 ?= python3.12
TESTS ?=

.PHONY: demo test test-arviz1 lint docs bench experiments experiments-quick

demo: .venv-demo/ready
	.venv-demo/bin/genclf demo

test: .venv-test/ready
	OMP_NUM_THREADS=1 .venv-test/bin/pytest -q -n 2 --dist loadgroup $(TESTS)

# Python 3.12 and later get ArviZ 1.x, whose interface differs from 0.23's.
test-arviz1: .venv-arviz1/ready
	OMP_NUM_THREADS=1 .venv-arviz1/bin/pytest -q -n 2 --dist loadgroup $(TESTS)

lint: .venv-test/ready
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy
	.venv-test/bin/lint-imports

docs: .venv-test/ready
	.venv-test/bin/mkdocs build --strict --config-file .mkdocs.yml

# These two variables pick an older BLAS kernel, which would slow the peers.
bench: .venv-bench/ready
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE .venv-bench/bin/python -m experiments.benchmarks $(PARTS)

experiments: .venv-demo/ready
	.venv-demo/bin/python -m experiments

experiments-quick: .venv-demo/ready
	.venv-demo/bin/python -m experiments --quick

.venv-test/ready: EXTRAS = [test,lint,docs]
.venv-bench/ready: EXTRAS = [bench]
.venv-arviz1/ready: EXTRAS = [test]
.venv-arviz1/ready: PYTHON = $(PYTHON_312)

.venv-%/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV_OPTIONS) .venv-$*
	.venv-$*/bin/pip install --quiet --constraint constraints.txt --editable ".$(EXTRAS)"
	touch $@
