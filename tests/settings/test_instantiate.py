"""A bad setting gets one line, and a bug keeps its traceback."""

import pytest
from torch import nn

from seqlab.errors import InputError
from seqlab.settings.instantiate import instantiate


class Base(nn.Module):
    def __init__(self, width=2, dropout=0.0):
        super().__init__()
        self.dropout = nn.Dropout(dropout)


class Model(Base):
    def __init__(self, bug, **options):
        super().__init__(**options)
        BUGS.get(bug, lambda: None)()


BUGS = {
    "type": lambda: None + 1,
    "value": lambda: int("x"),
    "call": lambda: nn.Linear(2),
    "keyword": lambda: nn.Linear(2, 2, width=2),
    "library": lambda: nn.Dropout(7),
    "import": lambda: __import__("no_such_package"),
}


def build(**settings):
    return instantiate({"_target_": f"{__name__}.Model", **settings}, "model")


@pytest.mark.parametrize("bug", BUGS)
def test_a_bug_in_a_constructor_is_not_blamed_on_the_settings(bug):
    with pytest.raises((TypeError, ValueError, ImportError)) as caught:
        build(bug=bug, width=2, dropout=0.5)
    assert not isinstance(caught.value, InputError)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "missing .* 'bug'"),
        ({"bug": "", "depth": 1}, "depth"),
        ({"bug": "", "dropout": 2}, "got 2"),
    ],
)
def test_a_setting_that_a_constructor_refuses_gets_one_line(settings, cause):
    with pytest.raises(InputError, match=f"In the model settings: .*{cause}"):
        build(**settings)


def test_a_bug_at_the_top_of_a_module_is_not_blamed_on_its_name(tmp_path, monkeypatch):
    (tmp_path / "crashing.py").write_text("import os\nos.no_such_function()\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(AttributeError, match="no_such_function"):
        instantiate({"_target_": "crashing.Model"}, "model")


class Broken(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.width = None + 1


def test_the_command_lets_the_traceback_out(cli):
    with pytest.raises(TypeError, match="NoneType"):
        cli.train_briefly(f"model._target_={__name__}.Broken")
