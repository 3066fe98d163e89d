import sys

import pytest

from seqlab.cli import report


@pytest.fixture
def run_report(tmp_path, monkeypatch, capsys):
    def run(*arguments):
        capsys.readouterr()
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["seqlab-report", *map(str, arguments)])
        report.main()
        return capsys.readouterr().out

    return run
