"""Time `seqlab-predict` as a whole process, from start-up to its output file, beside a script.

The script does the same with transformers, on length-sorted batches. Then seqlab reads the articles
ten times over, to show its peak memory on a longer file.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.articles import add_article_options, read_articles
from benchmarks.measure import KEEP_MEMORY, print_table, whole_process
from benchmarks.t5_engines import MAX_SOURCE_LENGTH, SEARCH


def script(name: str, source: str, output: str, batch_size: str) -> None:
    import torch
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32)
    texts = [json.loads(line)["text"] for line in Path(source).read_bytes().splitlines()]
    ids = tokenizer(texts, truncation=True, max_length=MAX_SOURCE_LENGTH).input_ids
    order, answers = torch.tensor([len(x) for x in ids]).argsort(descending=True), {}
    for rows in map(torch.Tensor.tolist, order.split(int(batch_size))):
        batch = tokenizer.pad({"input_ids": [ids[row] for row in rows]}, return_tensors="pt")
        with torch.inference_mode():
            tokens = model.generate(**batch, **SEARCH)
        answers |= zip(rows, tokenizer.batch_decode(tokens, skip_special_tokens=True), strict=True)
    lines = (json.dumps({"prediction": answers[row].strip()}) + "\n" for row in range(len(ids)))
    Path(output).write_text("".join(lines))


def compare(args: argparse.Namespace, source: Path, output: Path) -> None:
    articles, _ = read_articles(args.articles, args.count)
    theirs = [sys.executable, "-m", "benchmarks.t5_predict", "--script"]
    theirs += [args.model, source, output, args.script_batch_size]
    ours = [Path(sys.executable).with_name("seqlab-predict"), f"pretrained={args.model}"]
    ours += [f"input={source}", f"output={output}"]
    ours += [f"search.{key}={value}" for key, value in SEARCH.items()]

    results = []
    for name, command, times in (
        ("transformers", theirs, 1),
        ("seqlab", ours, 1),
        ("seqlab", ours, 10),
    ):
        source.write_text("".join(json.dumps({"text": text}) + "\n" for text in articles * times))
        seconds, peak = whole_process(command, **KEEP_MEMORY)
        answers = [json.loads(line)["prediction"] for line in output.read_bytes().splitlines()]
        results.append((name, times, seconds, peak, answers))

    *_, their_seconds, _, expected = results[0]
    print_table(
        ["Process", "Articles", "Seconds", "Speed", "Identical", "Peak MB"],
        (
            [
                name,
                len(answers),
                f"{seconds:.1f}",
                f"{their_seconds * times / seconds:.2f}",
                sum(map(str.__eq__, answers, expected * times)),
                f"{peak:.0f}",
            ]
            for name, times, seconds, peak, answers in results
        ),
    )


def main() -> None:
    if sys.argv[1:2] == ["--script"]:
        script(*sys.argv[2:])
        return
    parser = argparse.ArgumentParser(description=__doc__)
    add_article_options(parser, count=64)
    parser.add_argument("--script-batch-size", default=4, help="its best in t5_search")
    with tempfile.TemporaryDirectory() as folder:
        compare(parser.parse_args(), Path(folder, "in.jsonl"), Path(folder, "out.jsonl"))


if __name__ == "__main__":
    main()
