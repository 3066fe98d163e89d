"""Two uses of a published encoder: seqlab against sentence-transformers and against Trainer.

`embed` embeds a BEIR corpus. `squad` scores questions. There the peer has the settings of
transformers' question answering example: windows of 384 tokens that overlap by 128, each padded to
that length, in batches of 8. It stops at the logits, and so does less than seqlab-eval.
"""

import argparse
import gzip
import json
from typing import Any

from benchmarks.contest import Contestant, absolute, command, contest, write_rows

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
READER = "distilbert/distilbert-base-cased-distilled-squad"


def passages(args: argparse.Namespace) -> list[str]:
    rows = map(json.loads, gzip.decompress(args.file.read_bytes()).splitlines()[:: args.every])
    return [f"{row['title']} {row['text']}".strip() for row in rows]


def questions(args: argparse.Namespace) -> list[dict[str, Any]]:
    articles = json.loads(gzip.decompress(args.file.read_bytes()))["data"]
    return [
        {"question": x["question"], "context": paragraph["context"], "answers": x["answers"]}
        for article in articles
        for paragraph in article["paragraphs"]
        for x in paragraph["qas"]
    ][:: args.every]


def checked(vectors: Any) -> dict[str, float]:
    return {"mean cosine with the first": float((vectors @ vectors[0]).mean())}


def peer_embeds(args: argparse.Namespace) -> dict[str, float]:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(EMBEDDER, device="cpu")
    return checked(model.encode(passages(args), batch_size=args.peer_batch_size))


def we_embed(args: argparse.Namespace) -> dict[str, float]:
    import seqlab

    return checked(seqlab.load(EMBEDDER).embed(passages(args)))


def peer_reads(args: argparse.Namespace) -> dict[str, float]:
    import datasets
    import transformers

    rows, tokenizer = questions(args), transformers.AutoTokenizer.from_pretrained(READER)
    windows = tokenizer(
        [row["question"].lstrip() for row in rows],
        [row["context"] for row in rows],
        truncation="only_second",
        max_length=384,
        stride=128,
        padding="max_length",
        return_overflowing_tokens=True,
    )
    settings = transformers.TrainingArguments(
        per_device_eval_batch_size=args.peer_batch_size, use_cpu=True, report_to="none"
    )
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(READER)
    output = transformers.Trainer(model, settings).predict(datasets.Dataset.from_dict({**windows}))
    return {"windows": len(output.predictions[0])}


def we_read(args: argparse.Namespace) -> dict[str, float]:
    data = "data=files", f"data.test={write_rows('test.jsonl', questions(args))}"
    found = command(
        "eval", f"pretrained={READER}", *data, "max_source_length=384", "data.batch_size=8"
    )
    return {"f1": found["test/f1"]}


CONTESTS = {
    "embed": {
        "sentence-transformers": Contestant(peer_embeds, ("sentence_transformers",)),
        "seqlab": Contestant(we_embed, ("seqlab.api",)),
    },
    "squad": {
        "Trainer": Contestant(peer_reads, ("transformers.trainer",)),
        "seqlab": Contestant(we_read),
    },
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=CONTESTS)
    parser.add_argument("file", type=absolute, help="corpus.jsonl.gz, or dev-v1.1.json.gz")
    parser.add_argument("--every", type=int, default=1, help="take every nth text")
    parser.add_argument("--peer-batch-size", type=int, default=8)
    contest("benchmarks.encoders", parser, CONTESTS[parser.parse_known_args()[0].work])
