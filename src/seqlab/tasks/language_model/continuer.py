"""Answer with the text that a language model writes after a prompt."""

from dataclasses import dataclass

from seqlab.predictors.generator import Generator


@dataclass
class Continuer(Generator):
    strips: bool = False  # if not, the answer keeps its first space, and can be added to the prompt

    def text_of(self, tokens: list[int], source: list[int]) -> str:
        if self.strips:
            return super().text_of(tokens, source)
        # Some tokenizers drop the space before a text's first word, so the prompt is decoded too.
        prompt, whole = self.tokenizer.decode_batch([source, source + tokens])
        return whole[len(prompt) :] if whole.startswith(prompt) else self.tokenizer.decode(tokens)
