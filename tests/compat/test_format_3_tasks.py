"""What a choice or retrieval run of format 3 keeps, where a new run reads its files otherwise."""

import pytest
from omegaconf import OmegaConf

import seqlab
from seqlab.settings.migration import upgrade_checkpoint
from seqlab.task_runs.stored_rows import data_of_checkpoint
from seqlab.tasks.placeholders import filled
from seqlab.tasks.retrieval.sentence_files import SETTINGS, own_prefixes, own_similarity
from seqlab.weights.checkpoint import read_checkpoint
from tests.compat.recipes_v3 import V3
from tests.helpers import best, stored, write_rows


def upgraded(name, task=(), **files):
    entry = stored(V3 / name)["seqlab"]
    entry["config"]["task"].update(task)
    return upgrade_checkpoint(entry | {"hub_files": files}, name)


def test_format_3_keeps_its_literal_placeholders_its_cosine_and_its_prompts():
    template = upgraded("choice", {"template": "{passage} {text}"})["config"]["task"]["template"]
    assert filled(template, {"text": "a", "passage": "b"}) == "{passage} a"
    published = {"similarity_fn_name": "dot", "prompts": {"query": "q: ", "corpus": "c: "}}
    files = upgraded("retrieval", **{SETTINGS: published})["hub_files"]
    assert (own_similarity(files), own_prefixes(files, None, None)) == ("cosine", ["q: ", ""])


@pytest.mark.slow
def test_a_retrieval_run_of_format_3_validates_as_before_and_tests_with_its_negatives(cli):
    rows = [{"query": "cat", "positive": x, "negative": f"no {x}"} for x in ("fish", "milk")]
    files = (f"data.{x}={write_rows(cli.folder / 'a.jsonl', rows)}" for x in ("validation", "test"))
    config = seqlab.compose(
        "experiment=toy_retrieval", "data=files", *files, "+data.negative_column=negative"
    )
    plain = {key: OmegaConf.to_container(config[key]) for key in ("task", "data")}
    data = data_of_checkpoint(plain, read_checkpoint(best(V3 / "retrieval")).blueprint)
    corpora = [data._own_corpus(name) for name in ("validation", "test")]
    assert [(len(x.texts), len(x.first_rows)) for x in corpora] == [(2, 2), (4, 1)]
    assert data.fingerprints()["test"]["sha256"] == data.split("test").digest
