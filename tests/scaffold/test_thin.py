"""Thin projects, imported into this process. test_installed.py installs them."""

import importlib
import json
import pkgutil
import re
import sys
import tomllib

import pytest
import torch

import seqlab
from seqlab.cli import new
from seqlab.errors import InputError
from seqlab.runs.provenance import as_url
from seqlab.scaffold.copying import project_files, write_files
from seqlab.scaffold.families import FAMILIES
from seqlab.scaffold.thin import change_pin, write_thin_project
from seqlab.settings.migration import MOVED
from tests.conftest import SMALL, Commands
from tests.families import needs_all_families
from tests.helpers import best, last, metrics, records, slow_but_the_first, stored
from tests.test_packaging import run

pytestmark = needs_all_families

PIN = "git+https://example.invalid/seqlab.git@abc"
SHORT = "trainer.max_steps=2", "search.max_length=4", "search.min_length=0"


class Lab(Commands):
    """A project's folder, in which the commands run."""

    def path(self, module):
        return self.folder / "src/mylab" / f"{module}.py"

    def edit(self, module, old, new):
        text = self.path(module).read_text()
        assert old in text
        self.path(module).write_text(text.replace(old, new))
        forget_project()

    def copy(self, *modules):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.folder / "configs")
            patch.setattr(sys, "argv", ["seqlab-new", "--copy", *modules])
            new.main()
        forget_project()


def forget_project():
    for name in [x for x in sys.modules if x.partition(".")[0] == "mylab"]:
        del sys.modules[name]
    importlib.invalidate_caches()


@pytest.fixture
def lab(tmp_path, monkeypatch):
    def make(*kept):
        write_thin_project(tmp_path / "my lab", "mylab", kept, PIN)
        monkeypatch.setattr(sys, "path", [str(tmp_path / "my lab/src"), *sys.path])
        return Lab(tmp_path / "my lab")

    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # an edit may keep the size and the time
    yield make
    forget_project()


def class_of(folder):
    return stored(folder)["seqlab"]["architecture"]["_target_"]


def test_a_thin_project_is_small_and_pins_the_engine(lab):
    folder = lab("bow").folder
    assert sum(x.read_text().count("\n") for x in folder.glob("src/**/*.py")) <= 500
    settings = tomllib.loads((folder / "pyproject.toml").read_text())
    assert settings["project"]["dependencies"] == [f"seqlab @ {PIN}"]
    assert run("git", "status", "--porcelain", cwd=folder) == ""
    names = run("git", "ls-files", cwd=folder).splitlines()
    assert not [x for x in names if re.search("__[A-Z]+__", x + (folder / x).read_text())]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kept", "module", "old", "new"),
    [
        ("retrieval", "tasks/retrieval/task", "/ self.temperature", "* 3"),
        ("lora", "nn/lora", '"lora_alpha": self.alpha', '"lora_alpha": 500'),
    ],
)
def test_an_edit_to_a_family_without_a_model_changes_what_trains(lab, kept, module, old, new):
    project, flags = lab(kept), (f"experiment={FAMILIES[kept].experiment}", *SHORT)
    assert f"seqlab[hf] @ {PIN}" in (project.folder / "pyproject.toml").read_text()
    before = project.train_briefly(*flags)
    project.edit(module, old, new)
    assert metrics(project.train_briefly(*flags))["test/loss"] != metrics(before)["test/loss"]


WITH_A_MODEL = ["bow", *sorted({*FAMILIES} - {"bow", "retrieval", "lora"})]


@pytest.mark.parametrize("kept", slow_but_the_first(WITH_A_MODEL))
def test_an_edit_to_the_model_changes_what_trains(lab, kept):
    project, flags = lab(kept), (f"experiment={FAMILIES[kept].experiment}", *SHORT)
    before = project.train_briefly(*flags)
    _, module, name = re.fullmatch(r"(mylab)\.(.*)\.(\w+)", class_of(before)).groups()
    assert stored(before)["seqlab"]["config"]["task"]["_target_"].startswith("mylab.tasks.")
    # After its constructor, the model scales all its weights.
    with project.path(module.replace(".", "/")).open("a") as file:
        file.write(
            f"def init(self, __init__={name}.__init__, **options):\n"
            "    __init__(self, **options)\n"
            "    for x in self.parameters(): x.data *= 2\n"
            f"init.__wrapped__, {name}.__init__ = {name}.__init__, init\n"
        )
    forget_project()
    after = project.train_briefly(*flags)
    assert abs(metrics(after)["test/loss"] - metrics(before)["test/loss"]) > 1e-4


@pytest.mark.slow
def test_our_checkpoints_load_into_the_copy_and_its_own_keep_their_class(lab, bow_run):
    project = lab("bow")
    assert metrics(project.evaluate(f"ckpt_path={best(bow_run)}")) == {
        key: x for key, x in metrics(bow_run).items() if key.startswith("test/")
    }
    baseline = project.train_briefly("model._target_=seqlab.models.bow.BagOfWords")

    project.edit("models/bow", "self.layers(self.embedding(", "-self.layers(self.embedding(")
    assert metrics(project.evaluate(f"ckpt_path={best(bow_run)}"))["test/acc"] < 0.1
    again = project.evaluate(f"ckpt_path={best(baseline)}")
    assert metrics(again)["test/loss"] == metrics(baseline)["test/loss"]
    model = seqlab.load(bow_run, project="mylab").model
    assert type(model).__module__ == "mylab.models.bow"


@pytest.mark.slow
def test_our_run_resumes_in_the_copy_and_starts_an_extended_one(lab, bow_run):
    project = lab("bow")
    resumed = project.train(f"ckpt_path={last(bow_run)}", "trainer.max_epochs=4")
    assert stored(resumed, "last")["seqlab"]["architecture"]["_target_"].startswith("mylab.")

    project.edit("models/bow", "sparse: bool = False,", "sparse: bool = False, extra: int = 1,")
    added = "self.extra = nn.Linear(extra, 1); self.label_head ="
    project.edit("models/bow", "self.label_head =", added)
    for size, flags in (1, []), (3, ["+model.extra=3"]):
        tuned = project.train_briefly(f"init_from={best(bow_run)}", *flags)
        assert stored(tuned)["state_dict"]["model.extra.weight"].shape == (1, size)
        assert metrics(tuned)["test/acc"] > 0.8
    refused = project.error("train", f"init_from={best(bow_run)}", "model.embedding_size=3")
    assert "remove model.embedding_size=3" in refused


@pytest.mark.slow
def test_an_edit_to_the_task_reaches_its_predictions(lab):
    project = lab("bow")
    project.edit("tasks/classification/task", "return self.model(", "return -self.model(")
    folder = project.train("experiment=toy_bow", "seed=0")
    tested = records(folder / "predictions.jsonl")[:9]
    answers = project.predict([x["text"] for x in tested], f"ckpt_path={best(folder)}")
    assert [x["prediction"] for x in answers] == [x["reference"] for x in tested]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kept", "module", "old", "new"),
    [
        ("bert", "models/bert", "F.gelu(", "F.relu("),
        ("t5", "models/t5", "width**-0.5", "width**-0.25"),
        ("gpt", "nn/blocks", "F.silu(", "F.relu("),
    ],
)
def test_a_copy_is_exported_until_it_computes_something_else(lab, kept, module, old, new):
    project = lab(kept)
    folder = project.train_briefly(f"experiment={FAMILIES[kept].experiment}", *SHORT)
    project("export", f"ckpt_path={best(folder)}", "output=exported")
    assert json.loads((project.folder / "exported/config.json").read_text())["architectures"]
    if kept != "gpt":  # which comes back as transformers' Llama
        ours = seqlab.load(folder, project="mylab").model
        back = seqlab.load(project.folder / "exported", project="mylab").model
        assert type(back) is type(ours) and type(ours).__module__ == f"mylab.models.{kept}"
        torch.testing.assert_close(back.state_dict(), ours.state_dict())
        flags = f"model={kept}", "init_from=exported", *SHORT
        assert class_of(project.train_briefly(*flags)) == class_of(folder)

    project.edit(module, old, new)
    assert "other outputs" in project.error("export", f"ckpt_path={best(folder)}", "output=edited")
    assert not (project.folder / "edited").exists()


@pytest.mark.slow
def test_hub_weights_load_into_the_copies(lab, hub_model):
    name, project = hub_model("sentence-transformers/all-MiniLM-L6-v2"), lab("bert")
    copy, ours = (seqlab.load(name, project=x) for x in ("mylab", None))
    assert type(copy.model).__module__ == "mylab.models.bert"
    torch.testing.assert_close(copy.embed(["A cat."]), ours.embed(["A cat."]))
    project.copy("models/hf")
    for model, wanted in ("bert_tagger", "bert_tagger"), ("hf_classifier", "hf"):
        folder = project.train_briefly(f"model={model}", f"init_from={name}", *SHORT)
        assert class_of(folder).startswith(f"mylab.models.{wanted}.")


@pytest.mark.slow
def test_configs_are_searched_in_order(lab, monkeypatch):
    project = lab("bow")
    for place, rate in ("configs", 7), ("other", 8):
        (project.folder / place / "optimizer").mkdir(parents=True)
        (project.folder / place / "optimizer/adamw.yaml").write_text(f"lr: {rate}")
    assert seqlab.compose().optimizer.lr not in (7, 8)
    assert seqlab.compose(project="mylab").optimizer.lr == 7
    monkeypatch.chdir(project.folder / "notebooks")
    assert seqlab.compose().model._target_ == "mylab.models.bow.BagOfWords"
    assert seqlab.compose("experiment=toy_t5").model._target_ == "seqlab.models.t5.T5"
    assert seqlab.compose(config_dir="../other").optimizer.lr == 8
    sys.path.pop(0)
    with pytest.raises(InputError, match="make install"):
        seqlab.compose()


@pytest.mark.slow
def test_a_module_comes_later_with_its_configs_and_edits_stay(lab):
    project = lab("bow")
    (project.folder / "configs/experiment/toy_t5.yaml").write_text("mine: 1")
    project.copy("models/t5")
    assert "_target_: mylab.models.t5.T5" in (project.folder / "configs/model/t5.yaml").read_text()
    assert (project.folder / "configs/experiment/cnndm_t5.yaml").exists()
    assert (project.folder / "configs/experiment/toy_t5.yaml").read_text() == "mine: 1"

    project.edit("models/t5", "import torch\n", "import torch\nimport unused_so_far\n")
    project.copy("src/seqlab/nn/padded.py")
    text = project.path("models/t5").read_text()
    assert "from mylab.nn.padded import" in text and "import unused_so_far" in text
    assert "from seqlab.nn.unpadded import" in text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "cause"),
    [
        ("models/bow", "already"),
        ("models/rnn", "choose from .*models/t5"),
        ("tasks/base", "The engine imports"),
        ("runs/train", "The engine imports"),
        ("search/beam", "no effect.*predictors/generator"),
    ],
)
def test_a_refused_copy_writes_nothing(lab, module, cause):
    project = lab("bow")
    with pytest.raises(SystemExit, match=cause):
        project.copy("models/lstm", module)
    assert run("git", "status", "--porcelain", cwd=project.folder) == ""


def test_an_update_points_the_project_at_the_modules_that_have_moved(tmp_path):
    (tmp_path / "pyproject.toml").write_text('dependencies = ["seqlab[hf] @ file:///old"]')
    lines = {
        "src/mylab/task.py": "from seqlab.{} import Layout\r\nfrom seqlab.data.words import Tags",
        "configs/task/mine.yaml": "_target_: seqlab.{}.PackedData\n",
    }
    write_files(tmp_path, {path: x.format("data.documents") for path, x in lines.items()})
    change_pin(tmp_path, PIN)
    moved = {path: x.format("tasks.language_model.documents") for path, x in lines.items()}
    assert project_files(tmp_path) == moved
    assert f'"seqlab[hf] @ {PIN}"' in (tmp_path / "pyproject.toml").read_text()
    assert all(pkgutil.resolve_name(f"seqlab.{name}") for name in MOVED.values())


@pytest.mark.slow
def test_a_checkpoint_may_name_the_projects_classes_but_only_there(lab, cli):
    project = lab("bow")
    extra = "\n\nclass Wider(BagOfWords):\n    pass\n\n\nclass BagOfNgrams"
    project.edit("models/bow", "\n\nclass BagOfNgrams", extra)
    folder = project.train("model._target_=mylab.models.bow.Wider", *SMALL)
    assert project.predict(["rain"], f"ckpt_path={best(folder)}")[0]["prediction"]
    assert "trust_checkpoint" in cli.error("eval", f"ckpt_path={best(folder)}")


@pytest.mark.parametrize(
    ("address", "url"),
    [
        ("git@example.invalid:lab/seqlab.git", "ssh://git@example.invalid/lab/seqlab.git"),
        ("ssh://git@example.invalid:22/seqlab", "ssh://git@example.invalid:22/seqlab"),
        ("https://me:secret@example.invalid/seqlab.git", "https://example.invalid/seqlab.git"),
        ("/srv/my repos/seqlab", "file:///srv/my%20repos/seqlab"),
    ],
)
def test_a_remotes_address_becomes_a_url_without_secrets(tmp_path, address, url):
    assert as_url(address, tmp_path) == url
