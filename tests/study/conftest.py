import sys

import pytest
import yaml

from seqlab.cli import study
from tests.left_out import skip_if_left_out


@pytest.fixture
def run_study(cli, monkeypatch, capsys):
    """Runs a plan, given as a dict or as a file's bytes, and returns what the command printed."""

    def run(plan, *arguments):
        skip_if_left_out(plan)
        text = plan if isinstance(plan, bytes) else yaml.safe_dump(plan, sort_keys=False).encode()
        (cli.folder / "plan.yaml").write_bytes(text)
        capsys.readouterr()
        monkeypatch.chdir(cli.folder)
        monkeypatch.setenv("HYDRA_FULL_ERROR", "0")
        monkeypatch.setattr(sys, "argv", ["seqlab-study", "plan.yaml", *map(str, arguments)])
        study.main()
        return capsys.readouterr().out

    return run
