"""Run each page's commands in order, in a new folder that has small files in place of real data.

A run on synthetic data is cut to four batches an epoch, and any other to two steps.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from seqlab.cli import report, rerun, study, tries
from seqlab.runs import evaluate, train
from tests.conftest import ROOT
from tests.helpers import write_splits

pytestmark = pytest.mark.slow

NEED_REAL_DATA_OR_A_GPU = "results", "gpu"  # test_manual.py composes their training commands
TESTED_ELSEWHERE = "extending", "your-model", "new-project", "tutorial"
NOT_HERE = r"sbatch|source |make |uv "
SEVERAL_PROCESSES = r"trainer\.devices=2"
WITH_OPTIONS = {"seqlab-report": report, "seqlab-study": study, "seqlab-try": tries}
TEXTS = [f"Text number {i} is here. It is short. So is this." for i in range(40)]


def commands(page):
    blocks = re.findall(r"^```bash\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    return [line for line in lines if line and not re.match(NOT_HERE, line)]


def save_files(folder, page):
    saved = r"Save this as `([\w./]+)`:\n\n```\w+\n(.*?)```"
    for name, text in re.findall(saved, page.read_text(), re.DOTALL):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def write_own_data(folder):
    conll = "".join(f"Paris B-LOC\n{i} O\n\n" for i in range(20))
    conllu = "".join(f"1\t{i}\t_\tNUM\t_\t_\t0\troot\t_\t_\n\n" for i in range(20))
    alpaca = [{"instruction": x, "input": "", "output": "Yes."} for x in TEXTS]
    files = dict.fromkeys(["corpus.txt", "my-texts/a.txt", "my-texts/b.txt"], "\n".join(TEXTS))
    files |= {f"my-texts/{i}.txt": text for i, text in enumerate(TEXTS)}
    files |= dict.fromkeys(["eng.train", "eng.testa", "eng.testb"], conll)
    files |= {"train.conllu": conllu, "articles.txt": TEXTS[0]}
    files["posts.csv"] = "text,label\n" + "".join(f"{x},a;b\n{x}!,b\n" for x in TEXTS)
    files["code_alpaca_2k.json"] = json.dumps(alpaca)
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def shortened(run, folder):
    def short_run(config, builder):
        data = config["data"] or {}
        if data.get("name"):  # a data set of the hub
            labels = [[0], [1]] if "MultiLabel" in str(config.get("task")) else [0, 1]
            rows = {data["text_column"]: TEXTS}
            rows |= {data["label_column"]: labels * 20} if data["label_column"] else {}
            rows |= {data["target_column"]: ["A target."] * 40} if data["target_column"] else {}
            test = {column: cells[:2] for column, cells in rows.items()}
            data["path"] = str(write_splits(folder / data["name"], train=rows, test=test))
            data["train_rows"] = data["train_rows"] and 10
        if data.get("name") or data.get("train"):
            config["trainer"] |= {"max_steps": 2, "limit_val_batches": 1, "limit_test_batches": 1}
            config["search"] |= {"min_length": 0, "max_length": 4}
        elif data.get("train_size") and not config.get("ckpt_path"):
            config["trainer"]["limit_train_batches"], data["eval_size"] = 4, 20
        if config.get("init_from"):  # or each would write gigabytes
            config["callbacks"]["best_checkpoint"]["weights_only"] = True
            config["callbacks"]["last_checkpoint"] = None
        return run(config, builder)

    return short_run


LEFT_OUT = NEED_REAL_DATA_OR_A_GPU + TESTED_ELSEWHERE
PAGES = [x for x in sorted(ROOT.glob("docs/*.md")) if x.stem not in LEFT_OUT]


@pytest.mark.parametrize("page", [x for x in PAGES if commands(x)], ids=lambda x: x.stem)
def test_the_commands_on_a_page_of_the_manual_run(cli, hub_model, monkeypatch, page):
    write_own_data(cli.folder)
    shutil.copytree(ROOT / "examples", cli.folder / "examples")
    save_files(cli.folder, page)
    monkeypatch.chdir(cli.folder)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    # seqlab-try would notice that the runs' rows are not those that its settings give.
    for module in () if page.stem == "tries" else (train, evaluate):
        monkeypatch.setattr(module, "run", shortened(module.run, cli.folder))
    for line in commands(page):
        for name in re.findall(r"(?:pretrained|init_from)=(?!logs)(\S+)", line):
            hub_model(name)
        program, *arguments = shlex.split(line, comments=True)
        if program in WITH_OPTIONS:
            monkeypatch.setattr(sys, "argv", [program, *arguments])
            WITH_OPTIONS[program].main()
        elif program == "seqlab-rerun":
            monkeypatch.setattr(sys, "argv", [program, *arguments])
            with pytest.raises(SystemExit, match=r"^0$"):
                rerun.main()
        elif program.startswith("seqlab-") and not re.search(SEVERAL_PROCESSES, line):
            cli(program.removeprefix("seqlab-"), *arguments)
        else:
            brief = " trainer.max_steps=2" if program == "seqlab-train" else ""
            subprocess.run(line + brief, shell=True, check=True)
        for output in re.findall(r"(?:output=|--latex )(\S+)", line):
            assert (cli.folder / output).stat().st_size
    has_a_run = any("--cfg" not in line for line in commands(page))
    assert bool(list(cli.folder.glob("logs/**/metrics.json"))) == has_a_run
