"""BERT's tokenizer, fitted so that the same texts always give the same vocabulary."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from tokenizers.processors import TemplateProcessing

from seqlab.data.tokenizers import MOST_WORDS

SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


@dataclass(frozen=True)
class WordPieces:
    vocab_size: Annotated[int, Ge(len(SPECIAL_TOKENS) + 2), Le(MOST_WORDS)] = 30_522
    lowercase: bool = True
    strip_accents: bool = False  # also strips the vowels of Hindi and Thai

    def fit(self, texts: Iterable[list[str]]) -> Tokenizer:
        draft = self._tokenizer({})
        letters, inner = self._alphabet(draft, texts)
        trainer = trainers.WordPieceTrainer(
            vocab_size=self.vocab_size,
            # The trainer breaks ties by id, and would number the ## forms in a hash table's order.
            special_tokens=[*SPECIAL_TOKENS, *inner],
            initial_alphabet=letters,
            limit_alphabet=len(letters),
            show_progress=False,
        )
        draft.train_from_iterator(texts, trainer)

        tokenizer = self._tokenizer(draft.get_vocab(with_added_tokens=False))
        tokenizer.add_special_tokens(SPECIAL_TOKENS)
        tokenizer.decoder = decoders.WordPiece()
        tokenizer.post_processor = TemplateProcessing(
            single="[CLS] $A [SEP]",
            pair="[CLS] $A [SEP] $B:1 [SEP]:1",
            special_tokens=[(name, SPECIAL_TOKENS.index(name)) for name in ("[CLS]", "[SEP]")],
        )
        return tokenizer

    def _tokenizer(self, vocabulary: dict[str, int]) -> Tokenizer:
        tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
        bert = normalizers.BertNormalizer(
            lowercase=self.lowercase, strip_accents=self.strip_accents
        )
        tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), bert])
        # WordPiece takes a word of over 100 characters for unknown, and a Thai sentence is one.
        in_parts = pre_tokenizers.Split(Regex(".{1,100}"), "isolated")
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.BertPreTokenizer(), in_parts]
        )
        return tokenizer

    def _alphabet(
        self, draft: Tokenizer, texts: Iterable[list[str]]
    ) -> tuple[list[str], list[str]]:
        """The commonest characters that the vocabulary has room for, and their ## forms."""
        raw: Counter[str] = Counter()
        for batch in texts:
            raw.update(unicodedata.normalize("NFC", "\n".join(batch)))
        counts: Counter[str] = Counter()
        for character, count in raw.items():
            for letter in "".join(draft.normalizer.normalize_str(character).split()):
                counts[letter] += count

        letters: list[str] = []
        inner: list[str] = []
        for letter in sorted(counts, key=lambda letter: (-counts[letter], letter)):
            # Punctuation and Chinese characters are always words of their own.
            words = draft.pre_tokenizer.pre_tokenize_str(draft.normalizer.normalize_str(2 * letter))
            forms = [f"##{letter}"] if len(words) == 1 else []
            if len(SPECIAL_TOKENS) + len(letters) + len(inner) + len(forms) >= self.vocab_size:
                break
            letters.append(letter)
            inner += forms
        return letters, inner
