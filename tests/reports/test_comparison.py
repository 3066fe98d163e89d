import csv
import random
import shutil
import subprocess
from dataclasses import asdict

import numpy as np
import pytest
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from seqlab.outputs.files import write_json, write_jsonl
from seqlab.reports.summary import read_groups
from seqlab.runs.status import Status, read_details
from tests.conftest import ROOT, SMALL
from tests.families import needs_all_families
from tests.helpers import best, edit_json, from_stored, metrics, records


def finished(folder, rows, scores, seed=1, **settings):
    status = Status(settings, {"test": {"sha256": "a"}}, seed=seed, state="finished")
    write_json(folder / "status.json", asdict(status))
    write_json(folder / "metrics.json", scores)
    write_json(folder / "metric_details.json", {x: {"direction": "max"} for x in scores})
    write_jsonl(folder / "predictions.jsonl", rows)


def classifier(folder, accuracy, seed, size=400, **settings):
    rng, rows = random.Random(seed), []
    for row in range(size):
        chance = 0.5 + row / 1000
        guess, other = "ab" if rng.random() < accuracy else "ba"
        answer = {"prediction": guess, "probabilities": {guess: chance, other: 1 - chance}}
        rows.append({"row": row, "text": f"text {row}\x1b", "reference": "a"} | answer)
    right = np.mean([x["prediction"] == "a" for x in rows])
    finished(folder, rows, {"test/acc": right, "test/other": right}, seed, **settings)


@pytest.fixture
def classifier_grid(tmp_path):
    for number, (lr, accuracy) in enumerate([(0.001, 0.7), (0.01, 0.9), (0.1, 0.7)]):
        for seed in 1, 2, 3:
            classifier(tmp_path / f"lr{lr}" / str(seed), accuracy, seed + 3 * number, lr=lr)
    return "lr0.001", "lr0.01", "lr0.1", "--baseline", "lr=1e-3"


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@needs_all_families
def test_each_group_is_tested_against_the_baseline(tmp_path, run_report, classifier_grid):
    shown = run_report(*classifier_grid, "--csv", "all.csv")
    base, better, same = table(tmp_path / "all.csv")
    assert base["test/acc diff"] == base["test/acc p"] == ""
    low, diff, high = (float(better[f"test/acc diff{x}"]) for x in (" low", "", " high"))
    assert diff == pytest.approx(float(better["test/acc mean"]) - float(base["test/acc mean"]))
    assert 0 < low < 0.2 < high and float(better["test/acc p"]) < 0.05 < float(same["test/acc p"])
    assert "test/acc: paired bootstrap" in shown and "test/other: Welch" in shown

    run_report(*classifier_grid[:2], *classifier_grid[3:], "--csv", "two.csv")
    alone = float(table(tmp_path / "two.csv")[1]["test/acc p"])
    assert float(better["test/acc p"]) == pytest.approx(2 * alone)


def test_the_latex_is_ready_to_paste(run_report, classifier_grid):
    latex = run_report(*classifier_grid, "--latex", "--digits", "1", "--metrics", "test/acc")
    assert latex.splitlines()[1:10] == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"lr & test/acc \\",
        r"\midrule",
        r"0.001 & 0.7 $\pm$ 0.0 \\",
        r"0.01 & \textbf{0.9}$^{*}$ $\pm$ 0.0 \\",
        r"0.1 & 0.7 $\pm$ 0.0 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs")
def test_the_latex_table_compiles(tmp_path, run_report, classifier_grid):
    classifier(tmp_path / "lr0.1" / "odd", 0.5, 1, lr=r"[50% & $\x_#^~{ <é>")
    run_report(*classifier_grid, "--latex", "table.tex")
    page = (
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    subprocess.run(
        ["pdflatex", "-halt-on-error", "-jobname=article", page], cwd=tmp_path, check=True
    )
    assert (tmp_path / "article.pdf").stat().st_size > 1000


def test_other_rows_and_an_unclear_baseline_are_refused(tmp_path, run_report, classifier_grid):
    with pytest.raises(SystemExit, match=r"fits 0 of the 3 groups.*lr=0.001; lr=0.01"):
        run_report(".", "--baseline", "lr=5")
    classifier(tmp_path / "lr0.1" / "3", 0.7, 9, size=399, lr=0.1)
    with pytest.raises(SystemExit, match=r"lr=0\.1 and of lr=0\.001 were scored on different rows"):
        run_report(*classifier_grid)


@needs_all_families
def test_errors_shows_confident_mistakes_and_disagreements(tmp_path, run_report, classifier_grid):
    shown = run_report(*classifier_grid[:2], "--errors", "1")
    old, new = (records(tmp_path / x / "1" / "predictions.jsonl") for x in classifier_grid[:2])
    wrong = [x["row"] for x in old if x["prediction"] != "a"]
    differing = sum(x["prediction"] != y["prediction"] for x, y in zip(old, new, strict=True))
    assert f"the worst of {len(wrong)} mistakes" in shown and f"text {wrong[-1]}\\x1b" in shown
    assert f"disagree on {differing} rows" in shown and f"text {wrong[0]}\\" not in shown


@pytest.mark.parametrize("kept", [0.7, 0.72, 0.75])
def test_one_seeds_bleu_p_value_is_sacrebleus(tmp_path, run_report, kept):
    rng, systems = random.Random(0), {}
    references = [" ".join(rng.choices("abcdefghijklmnop", k=12)) for _ in range(60)]
    scorers = {"bleu": BLEU(), "chrf": CHRF()}
    for name, share in {"old": 0.7, "new": kept}.items():
        texts = [" ".join(x for x in text.split() if rng.random() < share) for text in references]
        pairs = zip(texts, references, strict=True)
        rows = [{"prediction": x, "reference": y, "score": 0.0} for x, y in pairs]
        scores = {
            f"test/{k}": x.corpus_score(texts, [references]).score for k, x in scorers.items()
        }
        finished(tmp_path / name, rows, scores, system=name)
        systems[name] = texts
    run_report("old", "new", "--baseline", "system=old", "--csv", "out.csv")
    _, theirs = PairedTest([*systems.items()], scorers, [references], test_type="bs")()
    for ours, name in ("bleu", "BLEU"), ("chrf", "chrF2"):
        found = float(table(tmp_path / "out.csv")[1][f"test/{ours} p"])
        assert found == pytest.approx(theirs[name][1].p_value, abs=0.002)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "not_by_row"),
    [
        ("model=bow task.metrics=[mcc]", "support"),
        ("model=bow task=regression task.metrics=[mse,mae,pearson,spearman]", ()),
        (
            "experiment=toy_seq2seq data.train_size=800 task.metrics=[exact_match,bleu,chrf,rouge]",
            ("loss", "perplexity"),
        ),
    ],
)
def test_the_stored_predictions_give_each_figure_again(cli, run_report, flags, not_by_row):
    run = cli.train_briefly("data.eval_size=30", *flags.split())
    rows, details = records(run / "predictions.jsonl"), read_details(run)
    figures = {x[5:]: y for x, y in metrics(run).items() if x.startswith("test/")}
    for figure in (x for x in figures if not x.startswith(not_by_row)):
        again = from_stored(rows, figure, details[f"test/{figure}"].get("signature", ""))
        assert again == pytest.approx(figures[figure], abs=1e-4)
    assert "the worst of" in run_report(run, "--errors", "2")


@pytest.mark.slow
def test_bow_folds_are_averaged_and_compared(cli, run_report):
    grid = "data.num_folds=3", "data.fold=0,1,2", "optimizer.lr=0.001,0.03"
    cli("train", "-m", *SMALL, "model=bow", *grid, "hydra.sweep.dir=sweep")
    slow, _ = read_groups(cli.folder / "sweep")
    losses = [metrics(cli.folder / "sweep" / x)["val/loss"] for x in "024"]
    assert slow.labels == {"optimizer.lr": "0.001"}
    assert slow.score("val/loss")[::2] == pytest.approx((np.mean(losses), 3))
    shown = run_report("sweep", "--baseline", "optimizer.lr=0.001", "--metrics", "*/loss")
    assert "val/loss: Nadeau" in shown and "test/loss: paired bootstrap" in shown


@needs_all_families
def test_marks_baselines_and_tests_stay_within_one_set_of_rows(tmp_path, run_report):
    accuracies = {
        ("easy", "old"): 0.8,
        ("easy", "new"): 0.95,
        ("hard", "old"): 0.6,
        ("hard", "new"): 0.4,
    }
    for (data, model), accuracy in accuracies.items():
        for seed in 1, 2, 3:
            folder, size = tmp_path / data / f"{model}{seed}", 400 + (data == "hard")
            classifier(folder, accuracy, seed, size, data=data, model=model)
    flags = "--metrics", "test/acc", "--baseline", "model=old"
    rows = [x for x in run_report(".", "--latex", *flags).splitlines() if "textbf" in x]
    assert [x.split(" & ")[:2] for x in rows] == [["easy", "new"], ["hard", "old"]]

    for folder in ".", "easy", "hard":
        run_report(folder, *flags, "--csv", f"{folder}/table.csv")
    together, *alone = (table(tmp_path / x / "table.csv") for x in (".", "easy", "hard"))
    for name in "test/acc diff", "test/acc p":
        assert [x[name] for x in together] == [x[name] for rows in alone for x in rows]
    with pytest.raises(SystemExit, match="fits 2 groups that were scored on the same rows"):
        run_report(".", "--baseline", "data=easy")


def test_the_same_queries_on_another_corpus_are_other_rows(tmp_path, run_report):
    for name, accuracy in ("small", 0.9), ("large", 0.6):
        classifier(tmp_path / name, accuracy, 1, name=name)
    assert "textbf" in run_report(".", "--latex")
    for name in "small", "large":
        data = {"test": {"sha256": "a"}, "corpus": {"sha256": name}}
        edit_json(tmp_path / name / "status.json", data=data)
    assert "textbf" not in run_report(".", "--latex")


@pytest.mark.slow
def test_plain_modules_are_compared_only_on_the_same_rows(cli, run_report):
    recipe = "--config-dir", ROOT / "examples/lightning", "-m", "model=stripe_net", "data=stripes"
    grid = "data.size=40,50", "data.batch_size=8,16", "seed=1,2", "trainer.max_epochs=1"
    cli("train", *recipe, *grid, "hydra.sweep.dir=sweep")
    assert run_report("sweep", "--latex", "--metrics", "test/loss").count("textbf") == 2
    assert (
        run_report("sweep", "--baseline", "data.batch_size=8", "--metrics", "test/loss").count(
            "baseline"
        )
        == 2
    )
    with pytest.raises(SystemExit, match="scored on different rows"):
        run_report("sweep", "--baseline", "data.batch_size=8", "data.size=40")


@pytest.mark.slow
def test_bow_runs_whose_data_seed_follows_the_seed_are_one_group(cli, run_report):
    rows = [f"word{x} {'rain' if x % 2 else 'goal'},{x % 2}\n" for x in range(60)]
    for name, part in ("train", rows[:40]), ("test", rows[40:]):
        (cli.folder / f"{name}.csv").write_text("".join(["text,label\n", *part]))
    files = "data=files", "data.train=train.csv", "data.test=test.csv", "data.train_rows=20"
    recipe = "-m", "model=bow", *files, SMALL[3], "data.seed=${seed}", "hydra.sweep.dir=sweep"
    cli("train", *recipe, "seed=1,2", "optimizer.lr=0.001,0.1")
    assert [len(x.runs) for x in read_groups(cli.folder / "sweep")] == [2, 2]
    shown = run_report("sweep", "--baseline", "optimizer.lr=0.001", "--metrics", "*/loss")
    assert "val/loss: Welch" in shown and "test/loss: paired bootstrap" in shown

    paths = ",".join(str(best(cli.folder / "sweep" / x)) for x in "0123")
    cli("eval", "-m", f"ckpt_path={paths}", "hydra.sweep.dir=scores")
    assert [len(x.runs) for x in read_groups(cli.folder / "scores")] == [2, 2]
    (cli.folder / "train.csv").write_text("".join(["text,label\n", *rows[2:40]]))
    cli("train", *recipe, "seed=3", "optimizer.lr=0.1")
    assert [len(x.runs) for x in read_groups(cli.folder / "sweep")] == [2, 2, 1]
