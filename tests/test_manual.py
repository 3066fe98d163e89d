"""The manual's worked examples, its links and its reference, taken from its pages as they stand."""

import importlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from scripts.size import long_lines, pages
from seqlab.api import compose
from seqlab.cli.composing.config_folders import CONFIGS
from seqlab.tasks.base import Task
from tests.conftest import ROOT
from tests.families import needs_all_families
from tests.helpers import last, metrics, records, stored
from tests.test_manual_commands import save_files


def follow(cli, page, heading):
    """Run the section's commands, in a folder that has the examples."""
    shutil.copytree(ROOT / "examples", cli.folder / "examples")
    save_files(cli.folder, ROOT / "docs" / page)
    section = (ROOT / "docs" / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    for block in re.findall(r"^```bash\n(.*?)^```", section, re.MULTILINE | re.DOTALL):
        for line in block.replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line)
            if program.startswith("seqlab-"):
                cli(program.removeprefix("seqlab-"), *arguments)
            else:
                subprocess.run(line, shell=True, cwd=cli.folder, check=True)


@pytest.mark.slow
def test_the_encoder_decoder_learns_resumes_and_searches(cli):
    follow(cli, "your-model.md", "An encoder-decoder")
    run = cli.folder / "logs/mine"
    assert metrics(run)["test/exact_match"] > 0.8 and metrics(run)["test/bleu"] > 80
    assert (run / "provenance.2.json").exists() and stored(run, "last")["global_step"] == 5 * 125
    (answer,) = records(cli.folder / "out.jsonl")
    assert answer["prediction"] == "5 1 4 1 3"

    again = "--config-dir", "examples/decoder", f"ckpt_path={last(run)}", "search.num_beams=3"
    texts = [record["text"] for record in records(run / "predictions.jsonl")[:20]]
    (cli.folder / "in.txt").write_text("\n".join(texts))
    found = []
    for flag in "search.use_cache=true", "search.use_cache=false":
        cli("predict", *again, flag, "input=in.txt", "output=out.jsonl")
        found.append([x["prediction"] for x in records(cli.folder / "out.jsonl")])
    assert found[0] == found[1]
    assert "--config-dir" in cli.error("eval", f"ckpt_path={last(run)}")


def test_the_manuals_data_set_trains(cli):
    follow(cli, "your-model.md", "A data set")
    assert metrics(cli.folder / "logs/numbers")["val/loss"] > 0


@pytest.mark.slow
def test_the_manuals_whole_task_learns_and_predicts(cli):
    follow(cli, "extending.md", "A whole task")
    assert metrics(cli.folder / "logs/focal")["test/acc"] > 0.9
    assert records(cli.folder / "answers.jsonl")[0]["prediction"] == "weather"


@pytest.mark.slow
def test_the_manuals_task_with_two_labels_scores_both_and_each_validation_set(cli):
    follow(cli, "extending.md", "Two label columns")
    run = cli.folder / "logs/moods"
    rows = records(run / "val_predictions.jsonl")
    assert [x["true_mood"] for x in rows] == ["glad", "sad"] * 2
    assert metrics(run)["val/mood_acc"] == sum(x["mood"] == x["true_mood"] for x in rows) / 4

    task = sys.modules["two_heads"].TopicAndMood
    task.row_scores = lambda self, answer, reference: {f"of_{reference}": reference == "sport"}
    scored = metrics(
        cli.evaluate("--config-dir", "my", f"ckpt_path={last(run)}", "split=validation")
    )
    assert (scored["val/of_sport"], scored["val/of_weather"]) == (1, 0)


def test_no_line_of_prose_is_too_long_to_read():
    assert not [line for page in [*pages(), ROOT / "CHANGELOG.md"] for line in long_lines(page)]


def test_the_page_of_hooks_has_each_of_a_tasks_methods():
    page = (ROOT / "docs/hooks.md").read_text()
    public = [name for name in vars(Task) if not name.startswith("_")]
    assert [name for name in public if not re.search(rf"`{name}[`(]", page)] == []


def test_a_users_config_replaces_the_built_in_one_of_its_name(cli, monkeypatch):
    (cli.folder / "my" / "optimizer").mkdir(parents=True)
    (cli.folder / "my" / "optimizer" / "adamw.yaml").write_text("lr: 7")
    rates = []
    monkeypatch.setattr("seqlab.runs.train.run", lambda x, job: rates.append(x["optimizer"]["lr"]))
    cli("train", "--config-dir", "my")
    cli("train")
    assert rates[0] == compose(config_dir=cli.folder / "my").optimizer.lr == 7
    assert rates[1] == compose().optimizer.lr != 7


def training_commands():
    """Those that test_manual_commands.py does not run, since they need real data or a GPU."""
    text = "".join((ROOT / "docs" / x).read_text() for x in ("results.md", "gpu.md"))
    lines = re.findall(r"^seqlab-train (.*)", text.replace("\\\n", ""), re.MULTILINE)
    return [x for x in lines if not re.search("ckpt_path|--config-dir|launcher", x)]


@pytest.mark.slow
@pytest.mark.parametrize("command", training_commands())
def test_the_manuals_commands_for_real_data_or_a_gpu_compose(cli, monkeypatch, command):
    jobs = []
    monkeypatch.setattr("seqlab.runs.train.run", lambda config, job: jobs.append(config) or 0.0)
    cli("train", *shlex.split(command, comments=True))
    assert jobs


@pytest.mark.slow
def test_help_lists_the_experiments():
    command = [Path(sys.executable).with_name("seqlab-train"), "--help"]
    shown = subprocess.check_output(command, text=True)
    (line,) = re.findall(r"^experiment: (.*)", shown, re.MULTILINE)
    assert line.split(", ") == sorted(path.stem for path in CONFIGS.glob("experiment/*.yaml"))


@pytest.mark.slow
@pytest.mark.skipif(" " in sys.executable, reason="Hydra's script splits a path at its spaces")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [("schedule=po", "schedule=polynomial"), ("trainer.max_ep", "trainer.max_epochs=")],
)
def test_the_shell_completes_groups_and_settings(typed, offered):
    line = f"seqlab-train {typed}"
    script = f"""eval "$(seqlab-train -sc install=bash)"
        COMP_LINE='{line}' COMP_POINT={len(line)} COMP_CWORD=1
        hydra_bash_completion seqlab-train '{typed}' seqlab-train
        echo "${{COMPREPLY[@]}}" """
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shown = subprocess.check_output(
        ["bash", "-c", script], env=os.environ | {"PATH": path}, text=True
    )
    assert shown.split() == [offered]


@needs_all_families
def test_each_link_of_the_manual_leads_to_a_file_and_a_heading():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("*/*.md")]:
        for target in re.findall(r"\]\(([^):]+)\)", page.read_text()):
            name, _, anchor = target.partition("#")
            path = page.parent / name if name else page
            assert path.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]
                assert anchor in slugs, f"{page.name}: {target}"


def test_the_reference_lists_what_exists():
    page = (ROOT / "docs/reference.md").read_text()
    rows = re.findall(r"^\| `(seqlab[\w.]*)` \| (.*?) \|", page, re.MULTILINE)
    assert len(rows) > 10
    for module, names in rows:
        assert importlib.import_module(module).__name__ == module
        for name in re.findall(r"`(\w+)`", names):
            assert hasattr(sys.modules[module], name)

    offered = {*tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]}
    offered |= {path.name for path in CONFIGS.glob("*/")}
    for command in "train", "eval", "predict", "export":
        offered |= yaml.safe_load((CONFIGS / f"{command}.yaml").read_bytes()).keys() - {"defaults"}
    assert not [name for name in offered if f"`{name}`" not in page]
