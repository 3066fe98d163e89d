from collections import Counter
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chi2_contingency

import seqlab
from seqlab.models.lstm import LSTMSeq2Seq
from seqlab.search.beam import beam_search
from seqlab.search.options import SearchOptions
from tests.helpers import best, random_texts, slow_but_the_first, tokens_of
from tests.search.strategies import search_options, seeds, source_lengths
from tests.tiny_gpt import END, gpt_and_llama

OPTIONS = [
    {"temperature": 1.6, "top_k": 6, "top_p": 0.9, "repetition_penalty": 1.4},
    {},
    {"temperature": 0.6},
    {"top_k": 3},
    {"top_p": 0.6},
    {"repetition_penalty": 3.0},
    {"num_beams": 2, "temperature": 2.0},
]


@pytest.mark.parametrize("options", slow_but_the_first(OPTIONS), ids=str)
def test_a_gpts_samples_are_distributed_as_those_of_transformers(options):
    (ours, theirs), prompts = gpt_and_llama(), torch.tensor([[5, 9, 3]] * 4000)
    options = options | {"do_sample": True, "max_new_tokens": 2}

    def pairs(rows):
        return Counter((END,) if row[0] == END else tuple(row) for row in rows)

    def drawn(**changes):
        found = beam_search(ours, prompts, prompts > 0, SearchOptions(**options | changes))
        return pairs(x.tokens for (x,) in found)

    expected = pairs(
        theirs.generate(prompts, attention_mask=prompts > 0, **options)[:, 3:].tolist()
    )

    def p_value(found):
        common = [x for x, count in (found + expected).items() if count >= 10]
        return chi2_contingency([[side[x] for x in common] for side in (found, expected)]).pvalue

    assert p_value(drawn()) > 0.001
    assert p_value(drawn(temperature=2 * options.get("temperature", 1))) < 0.001  # it has the power


@settings(max_examples=25)
@given(seeds, source_lengths, search_options(max_beams=3), st.sampled_from(OPTIONS[:5]))
def test_a_sample_does_not_depend_on_its_batch(seed, lengths, options, sampling):
    torch.manual_seed(seed)
    model = LSTMSeq2Seq(16, 1, width=6, init_scale=1.5).double().eval()
    (source, mask), options = (
        random_texts(lengths, 16),
        replace(options, do_sample=True, **sampling),
    )
    alone = [
        beam_search(model, source[i : i + 1, :n], mask[i : i + 1, :n], options, [seed + i])[0]
        for i, n in enumerate(lengths)
    ]
    together = beam_search(model, source, mask, options, range(seed, seed + len(lengths)))
    assert tokens_of(together) == tokens_of(alone)


def test_a_seed_fixes_each_texts_sample_and_a_repeated_text_gets_another(cli, lstm_run):
    texts = ["one two three four", "nine nine eight seven six", "one two three four"]
    hot = f"ckpt_path={best(lstm_run)}", "search.do_sample=true", "search.temperature=9"

    def sampled(texts, *flags):
        return [x["prediction"] for x in cli.predict(texts, *hot, *flags)]

    found = sampled(texts, "seed=1")
    assert found[0] != found[2] and found == sampled(texts, "seed=1", "batch_size=1")
    assert sampled(texts[1:2], "seed=1") == found[1:2]
    assert found != sampled(texts, "seed=2") and sampled(texts) != sampled(texts)
    model = seqlab.load(lstm_run, do_sample=True, temperature=9.0, seed=1, num_return_sequences=3)
    for _ in range(2):
        answers = model.predict(texts)
        assert [x["prediction"] for x in answers] == found
        assert len({x["prediction"] for x in answers[0]["alternatives"]} - {found[0]}) == 2


def test_max_new_tokens_and_an_option_that_has_no_effect(caplog):
    model, batch = LSTMSeq2Seq(16, 1, width=6).eval(), random_texts([3], 16)
    options = SearchOptions(min_length=6, max_length=2, max_new_tokens=5, top_p=0.5)
    assert len(beam_search(model, *batch, options)[0][0].tokens) == 5
    assert "search.top_p has no effect without search.do_sample=true" in caplog.text
