import csv
import statistics
from dataclasses import asdict

import pytest
from matplotlib.image import imread

from seqlab.outputs.files import write_json, write_text
from seqlab.reports.summary import learning_curves, read_groups
from seqlab.runs.status import Status
from tests.conftest import SMALL
from tests.helpers import metrics


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def made_up(folder, score=1.0, state="finished", data="a", seed=0, **settings):
    status = Status(settings, {"train": {"sha256": data}}, seed=seed, state=state)
    write_json(folder / "status.json", asdict(status))
    write_json(folder / "metrics.json", {"val/loss": score})
    write_text(folder / "csv/version_0/metrics.csv", "step,val/loss,x\n1,2.0,\n3,1.0,\n5,0.")


@pytest.mark.slow
def test_a_real_sweep_gets_its_table_and_curves(cli, run_report):
    grid = "model=bow,ngram", "optimizer.lr=0.01,-1", "seed=1,2,3", "hydra.sweep.dir=sweep"
    cli.error("train", "-m", *SMALL[1:], *grid)
    shown = run_report("sweep", "--csv", "out.csv")
    rows = table(cli.folder / "out.csv")
    assert [list(row.values())[:4] for row in rows] == [
        [model, *rest]
        for model in ("bow", "ngram")
        for rest in (["0.01", "3", "0"], ["-1", "0", "3"])
    ]
    losses = [metrics(cli.folder / "sweep" / job)["test/loss"] for job in "012"]
    found = [float(rows[0][f"test/loss {part}"]) for part in ("mean", "std", "n")]
    assert found == pytest.approx([statistics.mean(losses), statistics.stdev(losses), 3])
    assert rows[1]["test/loss mean"] == "" and "±" in shown and "lr=-1 is out of range" in shown
    assert imread(cli.folder / "sweep" / "curves.png").std() > 0
    assert "val/loss" in run_report("sweep/0")


def test_a_users_text_stays_text(tmp_path, run_report):
    texts = ["=1+1", "a|b_*c*\nd", r"50% & $\frac{x$ #1", "[red]März", "-0.5", "@x"]
    for number, text in enumerate(texts):
        made_up(tmp_path / str(number), prefix=text)
    assert "[red]März" in run_report(".", "--csv", "out.csv")
    assert [row["prefix"] for row in table(tmp_path / "out.csv")] == ["'=1+1", *texts[1:5], "'@x"]
    markdown = run_report(".", "--markdown").splitlines()
    assert len(markdown) == 8 and markdown[3].startswith(r"| a\|b\_\*c\* d | 1 | 0 | 1.000 |")
    latex = run_report(".", "--latex")
    assert r"50\% \& \$\textbackslash{}frac\{x\$ \#1 & 1.000" in latex and "\n{[}red{]}" in latex


def test_what_is_not_a_repeat_is_not_averaged(tmp_path, caplog):
    made_up(tmp_path / "0", 1.0, seed=1)
    made_up(tmp_path / "1", 3.0, seed=1)
    made_up(tmp_path / "2", None, seed=2)
    made_up(tmp_path / "3", 9.0, state="running")
    made_up(tmp_path / "4", 9.0, data="b")
    made_up(tmp_path / "4" / "replaced" / "1", 9.0)
    same, other = read_groups(tmp_path)
    assert (same.labels, other.labels) == ({"train data": "a"}, {"train data": "b"})
    assert same.score("val/loss") == pytest.approx((2.0, 2**0.5, 2))
    assert same.counts == {"finished": 3, "failed": 0, "unfinished": 1}
    assert "seed occurs twice" in caplog.text
    assert learning_curves([other]) == {"val/loss": {"train data=b": [{1: 2.0, 3: 1.0}]}}


def test_latex_counts_the_jobs_only_if_one_has_failed(tmp_path, run_report):
    made_up(tmp_path / "0", 2.0, lr=1)
    made_up(tmp_path / "1", -1.0, lr=2)
    assert r"2 & \textbf{$-$1.000} \\" in run_report(".", "--latex")
    made_up(tmp_path / "2", state="failed", lr=2)
    assert "lr & finished & failed & val/loss" in run_report(".", "--latex")


def test_a_report_refuses_a_bad_folder_or_metric(tmp_path, run_report):
    with pytest.raises(SystemExit, match="no run in"):
        run_report("nowhere")
    made_up(tmp_path / "0")
    with pytest.raises(SystemExit, match="choose from val/loss"):
        run_report(".", "--metrics", "test/*")
