import sys
from types import SimpleNamespace

import pytest

from experiments import __main__ as runner


@pytest.mark.parametrize("quick", [False, True])
def test_the_named_scripts_run_in_order(monkeypatch, quick):
    seen = []

    def script(name):
        return SimpleNamespace(main=lambda quick: seen.append((name, quick)))

    monkeypatch.setattr(runner, "import_module", script)
    monkeypatch.setattr(sys, "argv", ["experiments", "isl", *["--quick"] * quick, "defaults"])
    runner.main()
    assert seen == [("experiments.isl", quick), ("experiments.defaults", quick)]


def test_an_unknown_name_is_refused_with_the_choices(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["experiments", "isle"])
    with pytest.raises(SystemExit):
        runner.main()
    assert "'isle'; choose from lecture, ng_jordan" in capsys.readouterr().err
