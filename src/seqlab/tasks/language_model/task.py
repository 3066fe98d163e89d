"""Predict each next token: of whole documents, of the target after a prompt, or of chat replies.

B is the number of rows, W of their windows, T a window's tokens, and N all tokens that are scored.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from seqlab.contracts import ContinuesSource, FusesLoss, Loss, Terms, Units, implements
from seqlab.data.batch import Batch, Row
from seqlab.data.fields import Pair
from seqlab.data.preprocess import Preprocessor
from seqlab.errors import InputError
from seqlab.nn.host import on_host, to_device
from seqlab.nn.sequences import pad
from seqlab.outputs.cuts import Cuts
from seqlab.predictors.base import Answer
from seqlab.tasks.base import Task
from seqlab.tasks.chat_replies import Replies, exported_chat_files
from seqlab.tasks.conversations import reasoning_and_answer, with_reasoning_apart
from seqlab.tasks.language_model.chat import Messages, chat_windows
from seqlab.tasks.language_model.continuer import Continuer
from seqlab.tasks.language_model.documents import Continuation, Document, Layout
from seqlab.tasks.language_model.metrics import Perplexity
from seqlab.tasks.text_metrics import TEXT_DIRECTIONS, TEXT_METRICS

# Tokens that are scored at a time, since one document may have thousands of windows.
AT_ONCE_ON_CPU, AT_ONCE_ELSEWHERE = 768, 8192


class Unanswered(NamedTuple):
    """An `Example` of a document, which has no reference besides itself."""

    row: int
    text: str


class LanguageModel(Task):
    """The model is a `Decoder` that continues its source, with a `forward` as in `logits`."""

    fields = {"text": Document(), "pair": Pair(), "target": Continuation()}
    fields |= {"messages": Messages(replaces=("text", "pair", "target"))}
    named_metrics, directions = TEXT_METRICS, TEXT_DIRECTIONS | {"bits_per_byte": "min"}
    fixed_settings = ("separator",)

    def __init__(
        self,
        predictor: Continuer,
        preprocessor: Preprocessor,
        separator: str = "\n",
        decode_validation: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(predictor, **options)
        if not implements(self.model, ContinuesSource):
            raise InputError(f"{type(self.model).__name__} is no language model: change model=.")
        self.continuer, self.decode_validation = predictor, decode_validation
        self.preprocessor = preprocessor
        self.layout = _layout(preprocessor, predictor, separator)
        self.own_metrics = [Perplexity()]
        positions = getattr(self.model, "max_positions", None) or self.layout.window
        new_tokens = predictor.search.length_limit - 1
        self.prompt_room = positions - new_tokens
        if self.prompt_room < positions / 4:
            raise InputError(
                f"The model has {positions} positions, and {new_tokens} new tokens leave too few "
                f"for a prompt: set search.max_new_tokens={positions * 3 // 4} or less."
            )

    @classmethod
    def model_sizes(cls, learned: Mapping[str, Any]) -> dict[str, Any]:
        return {}

    @classmethod
    def exported_files(cls, config: Mapping[str, Any], files: Mapping[str, Any]) -> dict[str, Any]:
        return exported_chat_files(config, files) if config["data"].get("messages_column") else {}

    @property
    def collator(self) -> Callable[[list[Row]], Any]:
        return partial(self.windows, layout=self.layout, has_targets="target" in self.learned)

    @classmethod
    def windows(cls, rows: list[Row], layout: Layout, has_targets: bool) -> Batch:
        """If the model was trained with targets (`has_targets`), a prompt ends in the separator."""
        found, sizes, prompts = list[tuple[list[int], list[bool], int]](), [], []
        for number, row in enumerate(rows):
            if "packed_ids" in row:
                found.append((row["packed_ids"], [True] * len(row["packed_ids"]), number))
                continue
            if "messages_ids" in row:
                found += [(*window, number) for window in chat_windows(row, layout.window)]
                sizes.append(int(row["messages_bytes"]))
                prompts.append(torch.as_tensor(row["messages_prompt"]).long())
                continue
            text = torch.as_tensor(row["source_ids"]).tolist()
            prompt = layout.prompt(text, has_targets or "target_ids" in row)
            if "target_ids" in row:
                context, scored = prompt, torch.as_tensor(row["target_ids"]).tolist()
            else:
                context, scored = layout.start, text
            for ids, first in layout.windows(context, scored):
                found.append((ids, [i >= first for i in range(len(ids))], number))
            sizes.append(int(row["target_bytes" if "target_bytes" in row else "source_bytes"]))
            prompts.append(torch.tensor(prompt))

        windows, counted, owners = zip(*found, strict=True)
        tokens, wanted = pad(windows)[0], pad(counted)[0][:, 1:].bool()
        examples: list[Any] = cls.examples(rows)
        if is_chat := "messages_ids" in rows[0]:
            replies = (reasoning_and_answer(x.reference[-1]["content"])[1] for x in examples)
            examples = [x._replace(reference=y) for x, y in zip(examples, replies, strict=True)]
        elif "target_ids" not in rows[0]:
            examples = [Unanswered(x.row, x.text) for x in examples]
        batch = Batch(
            ids=tokens[:, :-1],  # (W, T), padded on the right
            wanted=wanted,  # (W, T), true where the next token is scored
            gold=tokens[:, 1:][wanted],  # (N,), those next tokens
            owners=torch.tensor(owners),  # (W,), each window's row
            sizes=torch.tensor(sizes),  # (B,), the bytes of each row's scored text
            prompts=prompts,  # of the rows that are not trained on
            examples=examples,
            is_chat=is_chat,
        )
        return cls.with_added_fields(batch, rows, besides=LanguageModel.fields)

    def count_cuts(self, rows: Any) -> Cuts:
        cuts = Cuts()  # a document is read in windows, and loses nothing
        if "target_length" in rows.column_names:
            texts, targets = (rows.data[f"{x}_length"].to_numpy() for x in ("source", "target"))
            prompts = texts + len(self.layout.prompt([0], for_target=True)) - 1
            room = self.layout.prompt_room(targets)
            cuts.add("prompt", "max_source_length", (prompts > room).sum(), len(rows))
            overflowing = prompts.clip(max=room) + targets > self.layout.window
            cuts.add("target", "windows of max_source_length", overflowing.sum(), len(rows))
        if "messages_length" in rows.column_names:
            sizes = rows.data["messages_sizes"].to_pylist()
            too_long = sum(max(own) > self.layout.window + 1 for own in sizes)
            cuts.add("conversation", "windows of max_source_length", too_long, len(rows))
        return cuts

    def logits(self, ids: Tensor, wanted: Tensor) -> Tensor:
        """(N, vocabulary)."""
        return self.model(ids, wanted)

    def losses(self, batch: Batch) -> Terms:
        is_fused = implements(self.model, FusesLoss) and self.model.takes_gold
        if is_fused and type(self).logits is LanguageModel.logits:
            mean = self.model(batch.ids, batch.wanted, batch.gold)
        else:
            mean = F.cross_entropy(self.logits(batch.ids, batch.wanted), batch.gold)
        return {"cross_entropy": Loss(mean, per="target_token")}

    def units(self, batch: Batch) -> Units:
        read = int((on_host(batch.wanted)[:, ::-1].cumsum(axis=1) > 0).sum())  # all but the padding
        rows = int(on_host(batch.owners)[-1]) + 1
        return {"example": rows, "token": read, "target_token": len(batch.gold)}

    def predict(self, batch: Batch) -> list[Answer]:
        has_target = "target" in self.learned or any(
            hasattr(example, "reference") for example in batch.examples
        )
        if batch.is_chat:
            self.continuer.stop_at(Replies(self.preprocessor).end_id)
        self.continuer.strips, room = has_target, self.prompt_room
        cut = sum(len(x) > room for x in batch.prompts)
        limit = f"{room} tokens, for new ones to fit"
        self.continuer.cuts.add("generation prompt", limit, cut, len(batch.prompts))
        prompts = [
            self.layout.shortened(on_host(x).tolist(), room, has_target) for x in batch.prompts
        ]
        answers = self.continuer.answers(*(x.to(batch.ids.device) for x in pad(prompts)))
        return [*map(with_reasoning_apart, answers)] if batch.is_chat else answers

    def evaluate(self, batch: Batch, testing: bool) -> list[Answer]:
        """Each row is scored on its own, so its neighbours in the file do not matter."""
        answers: list[Answer] = [
            {"nats": 0.0, "tokens": 0, "bytes": x} for x in on_host(batch.sizes).tolist()
        ]
        counts = on_host(batch.wanted).sum(axis=1).tolist()
        by_window = self._token_losses(batch).cpu().double().split(counts)
        for row, nats, count in zip(on_host(batch.owners).tolist(), by_window, counts, strict=True):
            answers[row]["nats"] += float(nats.numpy().sum())
            answers[row]["tokens"] += count

        has_target = hasattr(batch.examples[0], "reference")
        if len(self.metric_collection) and not has_target:
            raise InputError("task.metrics compare a text with its target: name a target column.")
        if not (has_target and (testing or self.decode_validation)):
            return self.scored(batch, answers)
        pairs = zip(self.answers(batch), answers, strict=True)
        records = self.scored(batch, [text | numbers for text, numbers in pairs])
        texts, references = ([x[key] for x in records] for key in ("prediction", "reference"))
        self.update_metrics(texts, references, records=records)
        return records

    def _token_losses(self, batch: Batch) -> Tensor:
        tokens = AT_ONCE_ON_CPU if batch.ids.is_cpu else AT_ONCE_ELSEWHERE
        step = max(tokens // batch.ids.size(1), 1)
        losses, done = [], 0
        for first in range(0, len(batch.ids), step):
            ids, wanted = (on_host(x)[first : first + step] for x in (batch.ids, batch.wanted))
            longest = wanted.any(axis=0).nonzero()[0].max(initial=0) + 1
            part = (
                to_device(torch.tensor(x[:, :longest]), batch.ids.device) for x in (ids, wanted)
            )
            logits = self.logits(*part).float()
            gold, done = batch.gold[done : done + len(logits)], done + len(logits)
            losses.append(F.cross_entropy(logits, gold, reduction="none"))
        return torch.cat(losses)


def _layout(preprocessor: Preprocessor, predictor: Continuer, separator: str) -> Layout:
    if (window := preprocessor.max_source_length) is None:
        raise InputError("A language model needs a window: set max_source_length, as to 256.")
    model, (opening, closing) = predictor.decoder, preprocessor.special_ids
    between = preprocessor.tokenizer.encode(separator, add_special_tokens=False).ids
    if separator and not between:  # the tokenizer drops white space
        between = [model.end_id]
    start = opening or [model.start_id]
    return Layout(start, between, model.end_id, window, starts_prompts=bool(opening or closing))
