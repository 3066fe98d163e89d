"""Stop strings, prompts that share their start, and draws from a large vocabulary."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from seqlab.models.gpt import Gpt
from seqlab.nn.sequences import pad
from seqlab.predictors.generator import Generator
from seqlab.search.beam import beam_search
from seqlab.search.options import SearchOptions
from seqlab.search.sampling import Noise
from seqlab.search.stops import Stops, until_stop
from tests.helpers import randomised
from tests.tiny_chat import transformers, write_chat_model

TOKENS = st.lists(st.integers(1, 11), max_size=5)


@pytest.fixture(scope="module")
def gpt():
    torch.manual_seed(0)
    return randomised(Gpt(12, 0, width=8, num_heads=2, feed_forward_size=8)).eval()


@settings(max_examples=25)
@given(st.integers(0, 20), st.lists(TOKENS, min_size=1, max_size=4), st.booleans())
def test_each_sample_has_the_likelihood_of_its_whole_text(gpt, shared, rests, has_beams):
    prompts = [[1 + i % 7 for i in range(shared + 1)] + rest for rest in rests]
    ways = {"num_beams": 3} if has_beams else {"do_sample": True}
    options = SearchOptions(max_new_tokens=40, num_return_sequences=3, length_penalty=0, **ways)
    found = beam_search(gpt, *pad(prompts), options, seeds=range(len(prompts)))
    for prompt, hypotheses in zip(prompts, found, strict=True):
        for tokens, score in hypotheses:
            ids = torch.tensor([prompt + tokens[:-1]])
            logits = gpt(ids, torch.arange(ids.size(1))[None] >= len(prompt) - 1).detach()
            whole = logits.log_softmax(-1)[range(len(tokens)), tokens].sum()
            assert score == pytest.approx(float(whole), abs=1e-4)


def test_the_shots_and_each_prompt_are_read_once(gpt):
    fed = []
    hook = gpt.embedding.register_forward_hook(lambda _, ids, out: fed.append(ids[0].numel()))
    prompts = [[3] * 30 + [own, 1] for own in (4, 5)]
    options = SearchOptions(max_new_tokens=1, do_sample=True, num_return_sequences=8)
    beam_search(gpt, *pad(prompts), options)
    hook.remove()
    assert fed == [30, 4]


@given(
    st.lists(st.sampled_from(["a", "b", "ab", "é", " "]), max_size=12),
    st.text("abé ", min_size=1, max_size=3),
)
def test_a_stop_string_is_found_at_the_token_that_completes_it(pieces, string):
    stops = Stops([string], lambda tokens: "".join(pieces[i] for i in tokens))
    ends = range(1, len(pieces) + 1)
    found = next((n for n in ends if stops.is_in([*range(n)])), None)
    assert found == next((n for n in ends if string in "".join(pieces[:n])), None)
    assert until_stop("".join(pieces), [string]) == "".join(pieces).partition(string)[0]


@pytest.mark.parametrize("beams", [1, 3])
def test_a_text_stops_where_transformers_stops_it(tmp_path, beams):
    from seqlab.models.hf_causal import HfCausal

    peer = transformers.AutoModelForCausalLM.from_pretrained(write_chat_model(tmp_path))
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    model = HfCausal(peer.config.to_dict(), len(tokenizer), 0).eval()
    model.inner.load_state_dict(peer.state_dict())
    options = {"num_beams": beams, "max_new_tokens": 30}
    search = SearchOptions(**options, stop=["e", "is"])
    generator, stopped = Generator(model, tokenizer.backend_tokenizer, search), 0
    prompts = [tokenizer(x).input_ids for x in ("the cat", "dog, and", "Answer:", "a b c")]
    for ids, (ours,) in zip(prompts, generator.samples(*pad(prompts), search), strict=True):
        stops = {"stop_strings": search.stop, "tokenizer": tokenizer}
        theirs = peer.generate(torch.tensor([ids]), **options, **stops)[0, len(ids) :].tolist()
        assert ours.tokens == theirs and "e" not in ours.text
        stopped += not ours.is_cut and len(theirs) < 30
    assert stopped


def test_draws_from_a_large_vocabulary_follow_its_distribution():
    places, chances = [0, 255, 256, 3000, 5002], torch.tensor([0.1, 0.3, 0.05, 0.35, 0.2])
    scores = torch.full((2000, 5003), -torch.inf)
    scores[:, places] = chances.log()
    drawn = Noise(range(2000)).draw(scores, range(2000), 1)
    counts = drawn[:, 0].bincount()[places]
    assert counts.sum() == 2000 and chisquare(counts, 2000 * chances).pvalue > 0.01
