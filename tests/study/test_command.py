import csv
import secrets
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import torch
import yaml
from lightning import Callback

from seqlab.errors import DIVERGED
from seqlab.reports.runs import find_runs
from seqlab.study.stored import read_table
from tests.conftest import ROOT, SMALL
from tests.families import needs
from tests.helpers import slow_but_the_first
from tests.processes import Killer, launch

BOW = ["experiment=toy_bow", "data.train_size=64", "data.eval_size=30", "trainer.max_epochs=2"]
PLAN = {
    "output": "out",
    "common": [*BOW, "data.batch_size=16"],
    "methods": {"plain": [], "narrow": ["model.embedding_size=2"]},
    "tune": {"optimizer.lr": {"log": [1e-4, 1e-1]}},
    "trials": 2,
    "seeds": 2,
    "metric": "acc",
}
EXAMPLE = "--config-dir", ROOT / "examples" / "lightning"
STRIPES = PLAN | {
    "common": ["model=stripe_net", "data=stripes", "trainer.max_epochs=2"],
    "methods": {"plain": [], "wide": ["model.channels=8"]},
    "tune": {"model.lr": {"log": [1e-3, 1e-1]}},
    "direction": "max",
}


def table(folder):
    with (folder / "out/table.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def report_of(folder):
    return (folder / "out/report.md").read_text(encoding="utf-8")


def written_at(folder):
    return {x: x.stat().st_mtime_ns for x in folder.rglob("metrics.json")}


def error_of(run_study, *arguments):
    with pytest.raises(SystemExit) as stop:
        run_study(*arguments)
    assert stop.value.code.startswith("Error: ") and "\n" not in stop.value.code
    return stop.value.code


@pytest.mark.slow
def test_a_study_tests_the_winners_of_validation_alone(cli, run_study):
    name = "=50% $R_Drop$ & [co]"
    shown = run_study(PLAN | {"methods": {"plain": [], name: ["model.embedding_size=2"]}})
    assert "12 jobs: 8 trials and 4 final runs" in shown and "12 of 12 jobs done" in shown

    rows = table(cli.folder)
    assert [x["method"] for x in rows] == ["plain", f"'{name}"]
    folders = sorted((cli.folder / "out/final").iterdir(), reverse=True)
    for row, folder in zip(rows, folders, strict=True):
        trials, finals = (
            find_runs([cli.folder / "out" / x / folder.name]) for x in ("trials", "final")
        )
        assert not any(x.startswith("test") for run in trials for x in run.metrics)
        assert not any((run.folder / "predictions.jsonl").exists() for run in trials)
        for seed, final in enumerate(finals, start=1):
            own = [run for run in trials if run.status.seed == seed]
            winner = max(own, key=lambda run: run.metrics["val/acc"]).status.settings
            assert final.status.settings == winner | {"seed": 1000 + seed, "test": True}
            assert winner["monitor"] == "val/acc"
            assert str(winner["optimizer.lr"]) in report_of(cli.folder)
        mean = sum(run.metrics["test/acc"] for run in finals) / 2
        assert float(row["test/acc mean"]) == pytest.approx(mean)
    assert [x["verdict"] for x in rows] == ["baseline", "worse"]
    for words in (
        "2 independent searches of 2 trials",
        "log-uniform from 0.0001 to 0.1",
        "bootstrap",
    ):
        assert words in report_of(cli.folder)
    assert all((cli.folder / "out" / x).stat().st_size for x in ("trials.png", "settings.png"))
    if shutil.which("pdflatex"):
        page = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{out/table}"
        subprocess.run(["pdflatex", "-halt-on-error", page + r"\end{document}"], check=True)


@pytest.mark.slow
def test_a_larger_plan_reuses_what_is_finished_and_is_counted(cli, run_study):
    plan = PLAN | {"trials": 1}
    run_study(plan)
    first, rows = written_at(cli.folder), table(cli.folder)
    assert "reached the test split: 1." in run_study(plan)
    assert (written_at(cli.folder), table(cli.folder)) == (first, rows)

    larger = plan | {"seeds": 3, "methods": PLAN["methods"] | {"again": []}, "margin": 0.9}
    assert "reached the test split: 2." in run_study(larger)
    assert first.items() < written_at(cli.folder).items() and len(written_at(cli.folder)) == 18
    assert "2 versions of this plan" in report_of(cli.folder)
    assert float(table(cli.folder)[2]["test/acc diff"]) == 0


@pytest.mark.slow
def test_an_edited_config_counts_as_another_plan(cli, run_study):
    recipe = cli.folder / "configs/experiment/mine.yaml"
    recipe.parent.mkdir(parents=True)
    plan = PLAN | {"common": [*BOW, "experiment=mine"], "trials": 1, "searches": 1}
    for count, scale in (1, 0.01), (2, 0.02):
        recipe.write_text(
            f"# @package _global_\ndefaults: [toy_bow, _self_]\nmodel: {{init_scale: {scale}}}"
        )
        assert f"reached the test split: {count}." in run_study(plan, "--config-dir", "configs")
    assert "holds for the chosen settings alone" in (cli.folder / "out/table.tex").read_text()


@pytest.mark.slow
def test_a_study_that_is_killed_in_a_trial_and_in_a_final_run_gives_the_same_table(cli, run_study):
    plan = PLAN | {"common": [*PLAN["common"], "save_every_n_steps=1"]}
    run_study(plan | {"output": "whole"})
    (cli.folder / "plan.yaml").write_text(yaml.safe_dump(plan, sort_keys=False))
    # A job has 8 steps. The first kill leaves 5 trials and a part; the second gets to the finals.
    for steps, stage in (22, "trials"), (56, "final"):
        killer = Killer("on_train_batch_end", steps)
        assert launch(cli.folder, "plan.yaml", command="study", killer=killer) == [-signal.SIGKILL]
        (cut,) = [x for x in find_runs([cli.folder / "out"]) if x.status.state == "running"]
        assert stage in cut.folder.parts and (cut.folder / "checkpoints/last.ckpt").exists()
        assert (cli.folder / "out/plan.json").exists()
        assert (cli.folder / "out/tested_plans").exists() == (stage == "final")
    assert "reached the test split: 1." in run_study(plan)
    ours, theirs = ((cli.folder / x / "table.csv").read_bytes() for x in ("out", "whole"))
    assert ours == theirs


@pytest.mark.slow
def test_a_plain_module_is_tested_over_its_seeds(cli, run_study):
    methods = {"noise": ["model.dropout=0.999"], "plain": []}
    run_study(STRIPES | {"methods": methods, "seeds": 3, "trials": 3}, *EXAMPLE)
    assert [x["verdict"] for x in table(cli.folder)] == ["baseline", "better"]
    assert "Welch's t-test over the seeds alone" in report_of(cli.folder)
    assert r"\textbf" in (cli.folder / "out/table.tex").read_text()


@pytest.mark.slow
def test_a_typed_monitor_chooses_in_its_own_direction(cli, run_study):
    run_study(STRIPES | {"searches": 1, "trials": 3}, "monitor=val/loss", *EXAMPLE)
    winner = min(find_runs([cli.folder / "out/trials/wide"]), key=lambda x: x.metrics["val/loss"])
    rates = {x.status.settings["model.lr"] for x in find_runs([cli.folder / "out/final/wide"])}
    assert rates == {winner.status.settings["model.lr"]}


@pytest.mark.slow
def test_a_study_runs_under_another_launcher(cli, run_study):
    plan = STRIPES | {"searches": 1, "trials": 1}
    assert "6 of 6 jobs done" in run_study(plan, "hydra/launcher=submitit_local", *EXAMPLE)
    rows, before = table(cli.folder), written_at(cli.folder)
    assert (cli.folder / "out/final/.submitit").is_dir()
    assert "reached the test split: 1." in run_study(plan, *EXAMPLE)
    assert (table(cli.folder), written_at(cli.folder)) == (rows, before)


@pytest.mark.slow
def test_a_secret_among_the_settings_is_not_stored(cli, run_study):
    secret = secrets.token_hex()
    run_study(STRIPES | {"searches": 1, "trials": 1}, f"+api_key={secret}", *EXAMPLE)
    files = [x for x in (cli.folder / "out").rglob("*") if x.is_file()]
    assert not [x for x in files if secret.encode() in x.read_bytes()]
    assert "api_key=<hidden>" in (cli.folder / "out/plan.json").read_text()


@pytest.mark.slow
def test_a_figure_that_the_runs_lack_is_not_taken_for_divergence(run_study):
    plan = STRIPES | {"searches": 1, "trials": 1, "metric": "f1"}
    message = error_of(run_study, plan, "monitor=val/loss", *EXAMPLE)
    assert "has no test/f1, only val/loss, val/acc" in message


@pytest.mark.slow
def test_a_trial_that_diverges_is_a_bad_trial(cli, run_study):
    run_study(PLAN | {"tune": {"optimizer.lr": [0.01, 1e30]}, "searches": 1})
    assert "chosen: 0.01) by val/acc. Of its trials, 1 diverged." in report_of(cli.folder)

    hopeless = PLAN | {"tune": {"optimizer.lr": [1e30]}, "output": "hopeless"}
    assert "plain has no good trial" in error_of(run_study, hopeless)
    assert not (cli.folder / "hopeless/final").exists()


@pytest.mark.slow
@pytest.mark.parametrize("beams", [1, 3])
def test_a_model_that_writes_text_is_known_to_have_diverged(cli, beams):
    flags = *SMALL, "experiment=toy_seq2seq", "optimizer.lr=1e30", "data.batch_size=16"
    assert cli.error("train", *flags, f"search.num_beams={beams}").startswith(f"Error: {DIVERGED}")


class Failure(Callback):
    def __init__(self, seed, message):
        self.seed, self.message = seed, message

    def on_train_start(self, trainer, task):
        if torch.initial_seed() == self.seed:
            raise OSError(self.message)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "message", "expected"),
    [(2, "full", "so nothing was tested: full"), (1002, "Training has diverged", "would flatter")],
)
def test_no_other_failure_leads_to_a_table(cli, run_study, seed, message, expected):
    failure = f"+callbacks.x={{_target_:{__name__}.Failure,seed:{seed},message:'{message}'}}"
    assert expected in error_of(run_study, PLAN | {"trials": 1}, failure)
    assert not (cli.folder / "out/table.csv").exists()
    assert (cli.folder / "out/final").exists() == (seed > 1000)


@needs("bow")
def test_a_dry_run_counts_the_jobs_and_writes_nothing(cli, run_study):
    text = "output: out\r\ncommon: [experiment=toy_bow]\r\nmethods:\r\n  a:\r\n  é: []\r\n"
    text += "tune: {optimizer.lr: {log: [1e-4, 1e-1]}}\r\nmetric: acc\r\n"
    assert "90 jobs: 80 trials and 10 final runs" in run_study(text.encode("utf-16"), "--dry-run")
    assert [x.name for x in cli.folder.iterdir()] == ["plan.yaml"]


def test_a_users_own_file_is_not_overwritten(cli, run_study):
    (cli.folder / "report.md").write_text("Mine.")
    assert "would overwrite" in error_of(run_study, PLAN | {"output": "."})
    assert (cli.folder / "report.md").read_text() == "Mine."


SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"trails": 3}, "at trails: there is no such key"),
        ({"trials": 0}, "at trials: it should be greater than or equal to 1"),
        ({"trials": 10**9}, "at trials: it should be less than or equal to 1000"),
        ({"seeds": [1, 2]}, "at seeds: it should be a valid integer"),
        ({"searches": 2}, "at searches"),
        ({"margin": -1}, "at margin"),
        ({"metric": None}, "at metric"),
        ({"methods": {"a": []}}, "at methods"),
        ({"methods": {"a": [], "b": {"tuned": {}}}}, "at methods.b.tuned: there is no such key"),
        ({"methods": {"a": [], "b": [{"model": "bow"}]}}, "at methods.b.overrides.0"),
        ({"common": ["seed=3"]}, "at common.0: the command itself decides seed"),
        ({"tune": {}}, "at tune: plain has no setting to tune"),
        ({"tune": {"test": [True]}}, "at tune.test: the command itself"),
        ({"tune": {"optimizer.lr": 0.1}}, "at tune.optimizer.lr: write a list"),
        ({"tune": {"optimizer.lr": {"log": [0, 1]}}}, "at tune.optimizer.lr: the lower end"),
        ({"tune": {"optimizer.lr": {"int": [0.1, 1]}}}, "int takes two whole numbers"),
        ({"metric": "accuracy"}, "At metric: Nothing says whether"),
        pytest.param(
            {"methods": {"a": [], "b": ["model.size=2"]}}, "At methods.b: There is no", marks=SLOW
        ),
        pytest.param(
            {"tune": {"optimizer.rate": [1]}},
            "At tune.optimizer.rate, for the method plain",
            marks=SLOW,
        ),
        pytest.param(
            {"tune": {"optimizer.lr": {"linear": [-1, 1]}}}, "optimizer.lr=-1", marks=SLOW
        ),
        pytest.param(
            {"tune": {"data.batch_size": [8, 0]}}, "batch_size must be at least 1", marks=SLOW
        ),
        pytest.param(
            {"common": ["model=bow", "data=files", "data.train=no.csv"]}, "no.csv", marks=SLOW
        ),
    ],
)
def test_a_mistake_in_the_file_is_named_before_any_job(cli, run_study, changes, expected):
    assert expected in error_of(run_study, PLAN | changes)
    assert not (cli.folder / "out").exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [(b"trials: 1\ntrials: 2", "duplicate key trials"), (b"- a", "is a list")],
)
def test_a_file_that_is_no_plan_gets_one_line(run_study, text, expected):
    assert expected in error_of(run_study, text)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("splits", "expected"),
    [([], "no test split"), (["data.test=a.csv", "data.validation=a.csv"], "would tune on it")],
)
def test_a_study_needs_a_test_split_that_its_trials_do_not_score(cli, run_study, splits, expected):
    (cli.folder / "a.csv").write_text("text,label\n" + "good,a\nbad,b\n" * 5)
    plan = PLAN | {"common": ["model=bow", "data=files", "data.train=a.csv", *splits]}
    assert expected in error_of(run_study, plan)


@pytest.mark.slow
def test_a_setting_that_a_plain_module_would_ignore_cannot_be_tuned(run_study):
    plan = STRIPES | {"tune": PLAN["tune"]}
    assert "optimizer.lr would have no effect" in error_of(run_study, plan, *EXAMPLE)


def write_topics(path, count, first=0):
    rows = (f"{['rain', 'goal'][x % 2]} word{x},{x % 2}\n" for x in range(first, first + count))
    path.write_text("text,label\n" + "".join(rows))


@pytest.fixture
def on_files(cli):
    for name, count, first in ("train", 40, 0), ("validation", 20, 100), ("test", 20, 200):
        write_topics(cli.folder / f"{name}.csv", count, first)
    files = [f"data.{name}={name}.csv" for name in ("train", "validation", "test")]
    common = ["model=bow", "data=files", *files, "trainer.max_epochs=1"]
    return PLAN | {"common": common, "trials": 1, "searches": 1}


@pytest.mark.parametrize("first", slow_but_the_first([200, 185, 215]))
def test_test_rows_in_the_validation_split_are_refused_in_any_order(
    cli, run_study, on_files, first
):
    write_topics(path := cli.folder / "validation.csv", 20, first)
    header, *rows = path.read_text().splitlines(keepends=True)
    path.write_text("".join([header, *reversed(rows)]))
    assert "the trials would tune on it" in error_of(run_study, on_files)


@pytest.mark.slow
def test_a_plain_module_that_validates_on_its_test_rows_gets_no_verdict(cli, run_study):
    own = "data._target_=tests.plain_modules.TestsOnValidation"
    message = error_of(run_study, STRIPES | {"searches": 1, "trials": 1}, own, *EXAMPLE)
    assert "200 test rows are in the validation split" in message
    assert not (cli.folder / "out/table.csv").exists()


class Edit(Callback):
    """Changes train.csv after the run with that seed, and back after the one with the next."""

    def __init__(self, seed, is_undone):
        self.seed, self.is_undone = seed, is_undone

    def on_test_end(self, trainer, task):
        if torch.initial_seed() == self.seed and not Path("edited").exists():
            write_topics(Path("train.csv"), 41)
            Path("edited").touch()
        elif self.is_undone:
            write_topics(Path("train.csv"), 40)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "is_undone"), [(1002, False), (1001, True)])
def test_data_that_is_edited_during_a_study_stops_it(cli, run_study, on_files, seed, is_undone):
    plan = on_files | {"methods": {"a": [], "b": ["data.batch_size=8"]}}
    edit = f"+callbacks.x={{_target_:{__name__}.Edit,seed:{seed},is_undone:{is_undone}}}"
    assert "train split changed while the jobs ran" in error_of(run_study, plan, edit)
    assert not (cli.folder / "out/table.csv").exists()
    run_study(plan, edit)
    finals = read_table(cli.folder / "out").groups
    assert len({run.status.data["train"]["rows"] for x in finals for run in x.runs}) == 1


@pytest.mark.slow
def test_a_report_on_a_studys_folder_has_the_studys_table(cli, run_study, run_report, on_files):
    common = [*on_files["common"], "data.train_rows=20", "data.seed=${seed}"]
    plan = PLAN | {"common": common, "tune": {"optimizer.lr": [0.001, 0.1]}, "trials": 3}
    assert "12 jobs: 8 trials" in run_study(plan)
    assert "2 independent searches of 2 trials" in report_of(cli.folder)
    run_study(plan | {"seeds": 3})  # which leaves the runs of two plans in the folder
    for flags in [], ["--tuned", "optimizer.lr"]:
        run_report("out", "--csv", "again.csv", *flags)
        assert (cli.folder / "again.csv").read_bytes() == (
            cli.folder / "out/table.csv"
        ).read_bytes()
    assert "val/loss" in run_report("out", "--metrics", "val/loss")
    with pytest.raises(SystemExit, match="belongs to a study"):
        run_report("out/trials", "--tuned", "optimizer.lr")
