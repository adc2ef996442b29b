import sys
from types import SimpleNamespace

import pytest

from experiments import __main__ as runner


@pytest.mark.parametrize("quick", [False, True])
def test_quick_reaches_both_kinds_of_script(monkeypatch, quick):
    seen = []
    scripts = {
        "experiments.isl": SimpleNamespace(main=lambda quick: seen.append(quick)),
        "experiments.defaults": SimpleNamespace(main=lambda: seen.append(sys.argv[1:])),
    }
    flags = ["--quick"] * quick
    monkeypatch.setattr(runner, "import_module", scripts.get)
    monkeypatch.setattr(sys, "argv", ["experiments", "isl", *flags, "defaults"])
    runner.main()
    assert seen == [quick, flags]


def test_an_unknown_name_is_refused_with_the_choices(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["experiments", "isle"])
    with pytest.raises(SystemExit):
        runner.main()
    assert "'isle'; choose from lecture, ng_jordan" in capsys.readouterr().err
