"""A thin project of version 0.2 has copies of that version's tasks, which have to keep working."""

import pytest

from seqlab.runs.provenance import git_or_none
from seqlab.settings.migration import with_moved_names
from tests.conftest import ROOT, SMALL
from tests.helpers import best, metrics

pytestmark = pytest.mark.slow

RELEASE = "46008b8"
COPIES = {
    "classification.Classification": "model=bow task.metrics=[mcc]",
    "regression.Regression": "model=bow task=regression",
    "multilabel.MultiLabel": "experiment=toy_multilabel",
    "seq2seq.Seq2Seq": "experiment=toy_seq2seq search.max_length=6 task.lead_sentences=1",
    "tagging.Tagging": "experiment=toy_tagging",
    "pretraining.Pretraining": "experiment=toy_bert test_before=false",
    "language_model.LanguageModel": "experiment=toy_gpt",
}


@pytest.mark.parametrize("target", COPIES)
def test_a_released_copy_of_a_task_has_the_scores_of_todays(cli, target):
    module = target.partition(".")[0]
    if not (source := git_or_none(ROOT, "show", f"{RELEASE}:src/seqlab/tasks/{module}.py")):
        pytest.skip("needs a clone with the project's history")
    (folder := cli.folder / "mine").mkdir()
    (folder / f"released_{module}.py").write_text(with_moved_names(source))  # as --update does

    flags, own = (*COPIES[target].split(), *SMALL), ("--config-dir", folder)
    run = cli.train(*own, *flags, f"task._target_=released_{target}")
    assert metrics(run) == pytest.approx(metrics(cli.train(*flags)), rel=1e-4, abs=1e-6)
    if module != "pretraining":  # whose copy has no predict(), as the changelog says
        assert "prediction" in cli.predict(["one rain"], *own, f"ckpt_path={best(run)}")[0]
