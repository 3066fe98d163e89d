import random

import pytest

from seqlab.data.wordpiece import SPECIAL_TOKENS, WordPieces
from seqlab.errors import InputError
from seqlab.settings.instantiate import instantiate


def test_the_same_texts_give_the_same_vocabulary():
    rng = random.Random(0)  # words that occur once each, so that nearly every merge is a tie
    texts = [[" ".join("".join(rng.choices("abcdefghé東", k=6)) for _ in range(200))]]
    assert len({WordPieces(150).fit(texts).to_str() for _ in range(8)}) == 1


def test_a_pair_is_laid_out_as_bert_reads_it():
    tokenizer = WordPieces(100).fit([["Café cats sit.", "東京"]])
    pair = tokenizer.encode("CAFÉ [MASK]", "東京?")
    assert pair.tokens == ["[CLS]", "café", "[MASK]", "[SEP]", "東", "京", "[UNK]", "[SEP]"]
    assert pair.type_ids == [0] * 4 + [1] * 4
    assert tokenizer.decode(tokenizer.encode("facts sit.").ids) == "facts sit."
    assert [x.content for x in tokenizer.get_added_tokens_decoder().values()] == SPECIAL_TOKENS


@pytest.mark.parametrize("size", [7, 8, 20, 41])
def test_a_small_vocabulary_keeps_its_size_and_the_commonest_letters(size):
    tokenizer = WordPieces(size).fit([["eeeeeeee the quick brown fox jumps over the lazy dog"]])
    assert sorted(tokenizer.get_vocab().values()) == list(range(size))
    assert "[UNK]" not in tokenizer.encode("eee").tokens


def test_case_and_accents_can_be_kept():
    tokenizer = WordPieces(100, lowercase=False).fit([["Café"]])
    assert tokenizer.encode("Cafe\N{COMBINING ACUTE ACCENT}").tokens[1] == "Café"


def test_too_small_a_vocabulary_is_refused():
    with pytest.raises(InputError, match="greater than or equal to 7"):
        instantiate({"_target_": "seqlab.data.wordpiece.WordPieces", "vocab_size": 5}, "tokenizer")
