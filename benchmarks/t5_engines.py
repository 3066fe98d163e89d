"""The contestants of `t5_search`. Each loads a model, and turns batches of ids into ids.

Each imports its own libraries alone, so that no two thread pools share a process.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.t5_limit import Work, record_work

Engine = Callable[[list[list[int]]], list[list[int]]]

SEARCH: dict[str, Any] = {
    "num_beams": 4,
    "min_length": 55,
    "max_length": 199,
    "no_repeat_ngram_size": 3,
    "length_penalty": 1.0,
    "early_stopping": True,
}
MAX_SOURCE_LENGTH = 1024
END = 1
WORK: Work = []  # what the exact search has computed in this process


def transformers(name: str, threads: int, scratch: Path) -> Engine:
    import torch
    from transformers import AutoModelForSeq2SeqLM

    from seqlab.nn.sequences import pad

    torch.set_num_threads(threads)
    model = AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32)

    @torch.inference_mode()
    def search(sources: list[list[int]]) -> list[list[int]]:
        ids, mask = pad(sources)
        return model.generate(ids, attention_mask=mask.long(), **SEARCH)[:, 1:].tolist()

    return search


def seqlab(name: str, threads: int, scratch: Path, precision: str) -> Engine:
    import torch

    from seqlab.interop.folder import read_pretrained
    from seqlab.nn.precision import for_inference
    from seqlab.nn.sequences import pad
    from seqlab.search.beam import beam_search
    from seqlab.search.options import SearchOptions
    from seqlab.task_runs import assemble

    torch.set_num_threads(threads)
    checkpoint = read_pretrained(name)
    model = assemble.build_model(checkpoint.blueprint, checkpoint.weights)[0]
    if precision == "32-true":
        record_work(model, WORK)
    for_inference(model, torch.device("cpu"), precision)

    @torch.inference_mode()
    def search(sources: list[list[int]]) -> list[list[int]]:
        found = beam_search(model, *pad(sources), SearchOptions(**SEARCH))
        return [best.tokens for (best,) in found]

    return search


def convert_for_ctranslate2(name: str, scratch: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(name).convert(str(scratch / "ctranslate2"))


def ctranslate2(name: str, threads: int, scratch: Path, compute_type: str) -> Engine:
    import json

    from ctranslate2 import Translator

    folder = scratch / "ctranslate2"
    translator = Translator(str(folder), compute_type=compute_type, intra_threads=threads)
    tokens = json.loads((folder / "shared_vocabulary.json").read_bytes())
    # The converter pads the vocabulary with repeats of real tokens; the first of each counts.
    ids = {token: i for i, token in reversed(list(enumerate(tokens)))}

    def search(sources: list[list[int]]) -> list[list[int]]:
        results = translator.translate_batch(
            [[tokens[i] for i in source] for source in sources],
            beam_size=SEARCH["num_beams"],
            min_decoding_length=SEARCH["min_length"] - 1,  # it does not count the start token
            max_decoding_length=SEARCH["max_length"] - 1,
            no_repeat_ngram_size=SEARCH["no_repeat_ngram_size"],
            length_penalty=SEARCH["length_penalty"],
            max_input_length=0,
        )
        return [[ids[token] for token in result.hypotheses[0]] for result in results]

    return search


ENGINES: dict[str, Callable[[str, int, Path], Engine]] = {
    "transformers": transformers,
    "seqlab": partial(seqlab, precision="32-true"),
    "ctranslate2": partial(ctranslate2, compute_type="float32"),
    "ctranslate2-int8": partial(ctranslate2, compute_type="int8"),
    "seqlab-int8": partial(seqlab, precision="int8"),
    "seqlab-bf16": partial(seqlab, precision="bf16-true"),
}
