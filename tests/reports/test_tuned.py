"""seqlab-report --tuned, on runs whose best test score is not their best validation score."""

import csv
import io
from dataclasses import asdict

import pytest

from seqlab.outputs.files import write_json
from seqlab.runs.status import Status

SCORES = {  # by experiment and rate: val/loss and test/acc
    ("base", 0.1): (0.5, 0.99),
    ("base", 0.01): (0.3, 0.70),
    ("new", 0.1): (0.2, 0.80),
    ("new", 0.01): (0.4, 0.98),
}


def write_run(folder, name, lr, seed, scores, **more):
    settings = {"monitor": "val/loss", "size": len(name), "optimizer.lr": lr, "seed": seed} | more
    overrides = [f"experiment={name}", f"optimizer.lr={lr}", f"seed={seed}"]
    state = "finished" if scores else "failed"
    run = folder / f"{name}-{lr}-{seed}"
    status = Status(settings, {"test": {"sha256": "a"}}, overrides, seed, state=state)
    write_json(run / "status.json", asdict(status))
    if scores:
        write_json(
            run / "metrics.json", {"val/loss": scores[0], "test/acc": scores[1] + seed / 1e3}
        )


def write_grid(folder, more=lambda lr: {}):
    for (name, lr), scores in SCORES.items():
        for seed in 1, 2, 3:
            write_run(folder, name, lr, seed, scores, **more(lr))


def chosen(run_report, *arguments):
    text = run_report(".", "--tuned", "optimizer.lr", "--csv", "-", *arguments)
    return {x["experiment"]: x for x in csv.DictReader(io.StringIO(text))}


def test_each_group_keeps_the_setting_with_the_best_validation_score(tmp_path, run_report):
    write_grid(tmp_path)
    rows = chosen(run_report, "--baseline", "experiment=base")
    assert {name: x["optimizer.lr"] for name, x in rows.items()} == {"base": "0.01", "new": "0.1"}
    assert float(rows["new"]["test/acc diff"]) == pytest.approx(0.1)
    shown = run_report(".", "--tuned", "optimizer.lr")
    assert "0.99" not in shown and "0.98" not in shown
    assert "For experiment=base, the best mean val/loss chose among 2 settings" in shown


def test_the_monitors_mode_decides_what_is_best(tmp_path, run_report):
    write_grid(tmp_path, lambda lr: {"monitor_mode": "max"})
    assert chosen(run_report)["base"]["optimizer.lr"] == "0.1"


def test_a_setting_that_follows_the_tuned_one_makes_no_group_of_its_own(tmp_path, run_report):
    write_grid(tmp_path, lambda lr: {"schedule.peak": lr})
    assert run_report(".", "--tuned", "optimizer.lr").count("chose among 2 settings") == 2


def test_runs_that_differ_in_another_setting_too_are_not_chosen_between(tmp_path, run_report):
    write_grid(tmp_path, lambda lr: {"dropout": 2 * lr})
    assert run_report(".", "--tuned", "optimizer.lr").count("chose among 1 settings") == 4


def test_a_setting_with_a_failed_seed_is_not_chosen(tmp_path, run_report):
    write_grid(tmp_path)
    write_run(tmp_path, "new", 0.1, 4, None)
    assert chosen(run_report)["new"]["optimizer.lr"] == "0.01"
    assert "of which 1 had a run without a score" in run_report(".", "--tuned", "optimizer.lr")
    write_run(tmp_path, "new", 0.01, 4, None)
    with pytest.raises(SystemExit, match="For experiment=new, no setting has"):
        chosen(run_report)


def test_a_key_that_was_not_varied_is_refused(tmp_path, run_report):
    write_grid(tmp_path)
    with pytest.raises(SystemExit, match="--tuned lr is no setting"):
        run_report(".", "--tuned", "lr")


def test_settings_are_judged_on_the_seeds_that_all_have(tmp_path, run_report):
    write_grid(tmp_path)
    write_run(tmp_path, "base", 0.1, 4, (-9.0, 0.99))
    assert chosen(run_report)["base"]["optimizer.lr"] == "0.01"
    assert "on the 3 of their seeds that all have" in run_report(".", "--tuned", "optimizer.lr")
    write_run(tmp_path, "base", 0.5, 9, (0.0, 0.99))
    with pytest.raises(SystemExit, match="no seed in common"):
        chosen(run_report)
