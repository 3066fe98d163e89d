"""Whole studies with `across` and `along`, and what a study costs to run."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import yaml
from sklearn.metrics import accuracy_score, f1_score

from seqlab.reports.runs import find_runs
from tests.helpers import records
from tests.study.test_command import (
    EXAMPLE,
    PLAN,
    STRIPES,
    error_of,
    on_files,  # noqa: F401
    report_of,
    table,
    write_topics,
    written_at,
)

pytestmark = pytest.mark.slow

BRIEF = PLAN | {"trials": 1, "searches": 1}


def test_a_table_of_methods_by_data_sets(cli, run_study, run_report):
    odd = "50% of_it"
    across = {"one": ["data.seed=1"], odd: {"overrides": ["data.seed=2"], "metric": "macro_f1"}}
    methods = PLAN["methods"] | {"wide": ["model.embedding_size=200"]}
    plan = BRIEF | {"across": across, "methods": methods, "compare": [["wide", "narrow"]]}
    shown = run_study(plan)
    assert "18 jobs" in shown and len(shown.splitlines()) < 40
    assert "wide against narrow, on average over these conditions" in shown

    cells = {(row["method"], row["condition"]): row for row in table(cli.folder)}
    assert list(cells) == [(x, y) for x in methods for y in ("one", odd, "average")]
    peers = {"one": accuracy_score, "50__of_it": lambda *x: f1_score(*x, average="macro")}
    for method in methods:
        means = []
        for folder, score in peers.items():
            files = (cli.folder / "out/final" / folder / method).glob("*/predictions.jsonl")
            runs = ([(x["reference"], x["prediction"]) for x in records(file)] for file in files)
            means.append(np.mean([score(*zip(*rows, strict=True)) for rows in runs]))
        found = [float(cells[method, name]["mean"]) for name in ("one", odd, "average")]
        assert found == pytest.approx([*means, np.mean(means)])
    assert cells["plain", "average"]["verdict"] == "baseline"
    assert len((cli.folder / "out/pairs.csv").read_text().splitlines()) == 4

    latex = (cli.folder / "out/table.tex").read_text()
    highest = max(float(cells[method, "average"]["mean"]) for method in methods)
    assert rf"\textbf{{{100 * highest:.1f}}}" in latex and r"50\% of\_it" in latex
    if shutil.which("pdflatex"):
        page = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{out/table}"
        subprocess.run(["pdflatex", "-halt-on-error", page + r"\end{document}"], check=True)
    run_report("out", "--csv", "again.csv")
    assert (cli.folder / "again.csv").read_bytes() == (cli.folder / "out/table.csv").read_bytes()

    for words in "64 in train", "6 distinct trials and 12 final runs", "tokens":
        assert words in report_of(cli.folder)
    assert yaml.safe_load((cli.folder / "out/study_file.yaml").read_text()) == plan
    assert "git" in json.loads((cli.folder / "out/provenance.json").read_text())
    assert not any(cli.folder.glob("out/trials/**/*.ckpt"))
    assert len(list(cli.folder.glob("out/final/**/best.ckpt"))) == 12


def test_a_plain_module_along_a_size(cli, run_study):
    methods = {"plain": [], "noisy": ["model.dropout=0.5"]}
    plan = STRIPES | {"trials": 1, "searches": 1, "methods": methods, "keep_trial_weights": True}
    shown = run_study(plan | {"along": {"model.channels": [8, 2]}}, "output=other", *EXAMPLE)
    assert "The gain of noisy over plain" in shown and not (cli.folder / "out").exists()
    for size in 2, 8:
        runs = find_runs([cli.folder / f"other/final/{size}"])
        assert [run.status.settings["model.channels"] for run in runs] == [size] * 4
    assert (cli.folder / "other/along.pdf").read_bytes().startswith(b"%PDF")
    assert (cli.folder / "other/along.png").exists()
    assert len(list(cli.folder.glob("other/trials/**/best.ckpt"))) == 4


def test_an_accuracy_and_a_loss_are_not_averaged(cli, run_study):
    plan = BRIEF | {"across": {"a": [], "b": {"metric": "loss"}}}
    assert "cannot be averaged" in error_of(run_study, plan)
    assert not (cli.folder / "out").exists()
    run_study(plan | {"average": False})
    assert {row["condition"] for row in table(cli.folder)} == {"a", "b"}


def test_a_dry_run_knows_what_is_done_and_what_is_stale(cli, run_study, on_files):  # noqa: F811
    run_study(on_files)
    before = written_at(cli.folder)
    shown = run_study(on_files, "--dry-run")
    assert "plain: trials: 1 of 1 done; final runs: 2 of 2 done." in shown
    assert "No job is left to run." in shown

    shown = run_study(on_files | {"seeds": 3}, "--dry-run")
    assert "final runs: 2 of 3 done." in shown and "The 2 jobs that are left will take" in shown
    write_topics(cli.folder / "train.csv", 41)
    shown = run_study(on_files, "--dry-run")
    assert "trials: 0 of 1 done, 1 stale (" in shown and "The 6 jobs that are left" in shown
    assert written_at(cli.folder) == before


def test_a_runs_warning_is_shown_once(run_study):
    shown = run_study(BRIEF, "max_tokens_seen=1e6")
    assert shown.count("Warning from 6 of the 6 runs: The run has ended after") == 1
