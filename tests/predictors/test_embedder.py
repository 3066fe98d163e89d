import pytest
import torch
from torch.testing import assert_close

import seqlab
from seqlab.errors import InputError
from tests.helpers import slow_but_the_first

TEXTS = ["The cat purrs.", "", "A hungry owl hoots for mice, and then it sleeps.", "word " * 700]
POOLINGS = ["cls", "max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]


@pytest.mark.parametrize(
    "model",
    slow_but_the_first(["bert", "lstm", "t5", "bert_tagger", "hf_classifier", "hf_seq2seq"]),
)
def test_an_embedding_does_not_depend_on_its_batch(cli, model):
    loaded = seqlab.load(cli.train_briefly(f"model={model}", "search.max_length=2"))
    together = loaded.embed(TEXTS)
    assert_close(together, torch.cat([loaded.embed([text]) for text in TEXTS]))
    assert len(together.unique(dim=0)) == len(TEXTS)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("dslim/bert-base-NER", id="our bert"),
        pytest.param("distilbert/distilbert-base-uncased", id="the adapter"),
        pytest.param("google-t5/t5-small", id="our t5"),
    ],
)
def test_embeddings_are_the_mean_of_transformers_states(hub_model, name):
    transformers = pytest.importorskip("transformers")
    tokenizer = transformers.AutoTokenizer.from_pretrained(hub_model(name))
    inputs = tokenizer(TEXTS, padding=True, truncation=True, max_length=512, return_tensors="pt")
    model, mask = transformers.AutoModel.from_pretrained(name), inputs.attention_mask[..., None]
    encoder = model.get_encoder() if model.config.is_encoder_decoder else model
    expected = (encoder(inputs.input_ids, inputs.attention_mask)[0] * mask).sum(1) / mask.sum(1)
    found = seqlab.load(name, max_source_length=512).embed(TEXTS)
    assert_close(found, expected.detach(), rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("sentence-transformers/all-MiniLM-L6-v2", id="our bert, at 256 tokens"),
        pytest.param("intfloat/e5-small-v2", id="our bert, at 512 tokens"),
    ],
)
def test_embeddings_are_those_of_sentence_transformers(hub_model, name):
    theirs = pytest.importorskip("sentence_transformers").SentenceTransformer(hub_model(name))
    expected = theirs.encode(TEXTS, convert_to_tensor=True).cpu()
    assert_close(seqlab.load(name).embed(TEXTS), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("pooling", POOLINGS)
def test_a_bert_is_pooled_as_its_sentence_transformers_folder_says(cli, hub_model, pooling):
    library = pytest.importorskip("sentence_transformers")
    theirs = library.SentenceTransformer(hub_model("sentence-transformers/all-MiniLM-L6-v2"))
    theirs.max_seq_length, folder = 20, cli.folder / "theirs"
    modules = [theirs[0], type(theirs[1])(384, pooling_mode=pooling)]
    library.SentenceTransformer(modules=modules).save(str(folder), create_model_card=False)
    expected = library.SentenceTransformer(str(folder)).encode(TEXTS, convert_to_tensor=True).cpu()
    assert_close(seqlab.load(folder).embed(TEXTS), expected, rtol=0, atol=2e-5)


def test_a_bert_without_a_head_does_not_predict(hub_model):
    with pytest.raises(InputError, match="cannot answer"):
        seqlab.load(hub_model("sentence-transformers/all-MiniLM-L6-v2")).predict(TEXTS)


def test_a_model_without_states_says_so(bow_run):
    with pytest.raises(InputError, match="token_states"):
        seqlab.load(bow_run).embed(TEXTS)
