import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer
from tokenizers.processors import TemplateProcessing

from seqlab.data.preprocess import Preprocessor
from seqlab.data.tokenizers import BytePairs, Words
from seqlab.errors import InputError

CORPUS = [["The cat sat on the mat.", "A dog, a cat and a rat.", "Zwei Männer stehen am Herd."]]


def fitted(recipe):
    return Tokenizer.from_str(recipe.fit(CORPUS).to_str())  # as a checkpoint holds it


@pytest.mark.parametrize("recipe", [Words(12), BytePairs(280)])
def test_fitting_is_repeatable_despite_ties(recipe):
    assert len({recipe.fit(CORPUS).to_str() for _ in range(5)}) == 1


@pytest.mark.parametrize("recipe", [Words(), BytePairs(280)])
def test_a_special_token_in_a_text_is_text(recipe):
    preprocessor = Preprocessor(fitted(recipe))
    ((*text, last), empty), _ = preprocessor.sources(["a </s> <pad> cat", ""])
    assert [last] == empty == [preprocessor.end_id]
    assert not {0, preprocessor.end_id} & set(text)


@pytest.mark.slow
@given(st.text(st.characters(codec="utf-8", max_codepoint=0x52F)) | st.just("日本語 🙂\nneu"))
def test_byte_pairs_give_the_text_back(text):
    tokenizer = fitted(BytePairs(280))
    decoded = tokenizer.decode(tokenizer.encode(text).ids[:-1])
    assert decoded.strip() == unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()


@pytest.mark.parametrize("recipe", [Words(), BytePairs(280)])
@pytest.mark.parametrize(
    ("saved", "clean"),
    [
        ("  Zwei Männer \t", "Zwei Männer"),
        ("Zwei\xa0Männer", "Zwei Männer"),
        ("Zwei Ma\u0308nner", "Zwei Männer"),
        ("   ", ""),
    ],
)
def test_invisible_differences_give_the_same_tokens(recipe, saved, clean):
    tokenizer = fitted(recipe)
    assert tokenizer.encode(saved).ids == tokenizer.encode(clean).ids


def test_cutting_keeps_prefix_and_end_token_and_is_reported():
    tokenizer = fitted(Words())
    rows, cut = Preprocessor(tokenizer, "dog ", max_source_length=3).sources(["cat", "cat sat on"])
    assert rows == [tokenizer.encode("dog cat").ids] * 2
    assert cut == [False, True]
    with pytest.raises(InputError, match="no room"):
        Preprocessor(tokenizer, "dog ", max_source_length=2)


@pytest.mark.parametrize("closing", [0, 1, 2])
def test_a_cut_text_keeps_as_many_closing_tokens_as_its_tokenizer_adds(closing):
    tokenizer = Words().fit([["a b c d e"]])
    template = " ".join(["$A", *["</s>"] * closing])
    tokenizer.post_processor = TemplateProcessing(template, special_tokens=[("</s>", 1)])
    (ids,), _ = Preprocessor(tokenizer, max_source_length=4).sources(["a b c d e"])
    assert ids == tokenizer.encode("a b c d"[: 2 * (4 - closing)]).ids


@given(st.integers(0, 9), st.integers(0, 9), st.integers(4, 22))
def test_a_pair_is_cut_at_its_longer_text(first, second, limit):
    tokenizer = Words().fit([["a b"]])
    ([ids], [cut]) = Preprocessor(tokenizer, "", limit).sources([("a " * first, "b " * second)])
    kept = [first, second]
    while sum(kept) + 2 > limit:
        kept[kept[1] >= kept[0]] -= 1
    expected = [*"a" * kept[0], "</s>", *"b" * kept[1], "</s>"]
    assert [tokenizer.id_to_token(x) for x in ids] == expected and cut == (kept != [first, second])
