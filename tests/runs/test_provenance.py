import json
import secrets
import subprocess
import sys
from functools import partial

import pytest
import torch

from seqlab.runs import provenance
from seqlab.runs.job import Job
from seqlab.settings.redaction import redact, redact_text
from tests.conftest import SMALL
from tests.helpers import best, last, stored

SECRET = "s3cr3t-0123456789"


def test_a_run_records_its_origin(cli):
    run = cli.train_briefly("model=bow", "seed=null", "prefix=a b")
    record = json.loads((run / "provenance.json").read_text())
    assert record["seed"] == stored(run)["seqlab"]["config"]["seed"] is not None
    assert record["command"].endswith("model=bow seed=null 'prefix=a b'")
    assert record["packages"]["torch"].split("+")[0] == torch.__version__.split("+")[0]
    assert record["data"]["train"]["rows"] == 64 and len(record["data"]["train"]["sha256"]) == 64


def run_git(folder, *arguments):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True)


def test_the_diff_holds_new_code_and_no_secret(tmp_path, monkeypatch):
    git = partial(run_git, tmp_path)
    for name in "model.py", ".env":
        (tmp_path / name).write_text("")
    git("init", "-q"), git("add", "-f", "."), git("commit", "-qm", "first")
    (tmp_path / "model.py").write_text(f"width = 3\nAPI_KEY = '{SECRET}'\n")
    (tmp_path / ".env").write_text(f"WHATEVER={SECRET}\n")
    (tmp_path / "new.py").write_text("depth = 4\n")
    monkeypatch.setattr(provenance, "__file__", str(tmp_path / "model.py"))
    provenance.record_provenance(tmp_path / "run", Job())
    diff = (tmp_path / "run" / "git.diff").read_text()
    assert "+width = 3" in diff and "+depth = 4" in diff and SECRET not in diff
    record = json.loads((tmp_path / "run" / "provenance.json").read_text())
    commit = git("rev-parse", "HEAD").strip()
    assert record["git"] == {"commit": commit, "dirty": True, "incomplete": ["model.py"]}


CODE = b"""class Model:
    def __init__(self, vocab, width, password=None):
        self.token = nn.Embedding(vocab, width)
        self.secret = nn.Linear(width, width)
        self.api_key = os.environ["MY_API_KEY"]
        token = "[MASK]"
"""


@pytest.mark.parametrize(
    "code", [CODE, CODE.replace(b"\n", b"\r\n"), b"# caf\xe9\n" + CODE.strip()], ids=len
)
def test_the_diff_applies_and_gives_the_code_back(tmp_path, monkeypatch, code):
    git = partial(run_git, tmp_path)
    (tmp_path / "model.py").write_bytes(code.replace(b"width", b"size"))
    git("init", "-q"), git("add", "."), git("commit", "-qm", "first")
    git("config", "diff.noprefix", "true")
    files = [tmp_path / "model.py", tmp_path / "new modèl.py"]
    for path in files:
        path.write_bytes(code)
    monkeypatch.setattr(provenance, "__file__", str(files[0]))
    provenance.record_provenance(tmp_path / "run", Job())

    git("checkout", "."), files[1].unlink()
    git("apply", "run/git.diff")
    assert [path.read_bytes() for path in files] == [code, code]


@pytest.mark.slow
def test_no_file_of_a_sweep_holds_a_secret(cli, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", f"{SECRET}-env")
    secrets = f"+notify.api_key={SECRET}", "+note=${oc.env:MY_TOKEN}", f"+db=x://me:{SECRET}@host"
    cli("train", "-m", *SMALL, "model=bow", "logger=wandb", "hydra.sweep.dir=sweep", *secrets)
    files = [path for path in (cli.folder / "sweep").rglob("*") if path.is_file()]
    assert len(files) > 10 and not [x for x in files if SECRET.encode() in x.read_bytes()]
    resume = f"ckpt_path={last(cli.folder / 'sweep' / '0')}"
    assert "notify.api_key looked like a secret" in cli.error("train", resume)
    cli.train(resume, *secrets)


@pytest.mark.parametrize(
    "text",
    [
        "data.max_tokens=400",
        "pad_token: <pad>",
        "self.key = Linear()",
        "api_key: null",
        "password: ",
    ],
)
def test_what_is_no_secret_stays(text):
    assert redact_text(text) == text
    assert redact({"prefix": "password: reset"}) == {"prefix": "password: reset"}


@pytest.mark.slow
def test_a_secret_of_a_tasks_bow_model_is_not_in_its_checkpoint(cli):
    (cli.folder / "my").mkdir()
    code = "from seqlab.models.bow import BagOfWords\nclass Keyed(BagOfWords):\n"
    code += "    def __init__(self, api_key, **options):\n        super().__init__(**options)\n"
    (cli.folder / "my/keyed_model.py").write_text(f"{code}        Keyed.given = api_key\n")
    own, secret = ("--config-dir", "my"), secrets.token_hex()
    flags = (
        *own,
        *SMALL,
        "model=bow",
        "model._target_=keyed_model.Keyed",
        f"+model.api_key={secret}",
    )
    run = cli.train(*flags)
    assert secret.encode() not in best(run).read_bytes()
    sys.modules["keyed_model"].Keyed.given = None
    cli.predict(["rain"], *own, f"ckpt_path={best(run)}", f"++model.api_key={secret}")
    assert sys.modules["keyed_model"].Keyed.given == secret
