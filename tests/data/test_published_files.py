"""Data sets as their publishers saved them, read with settings alone and counted independently."""

import csv
import json
import re

import pytest
from omegaconf import OmegaConf

import seqlab
from seqlab.task_runs.assemble import build_data

PAIRS = "data.text_column=sentence1 data.pair_column=sentence2 data.label_column=score"
ALPACA = "data.text_column=instruction data.pair_column=input data.target_column=output"
EMOTIONS = "data.header=[text,label,id] data.label_separator=, data.label_names=EMOTIONS"


def column(number, header=0):
    def texts(content):
        return [line.split("\t")[number].split() for line in content.split("\n")[header:] if line]

    return texts


def quoted_column(content):
    return [cells[0].split() for cells in csv.reader(content.splitlines(), delimiter="\t")]


def blocks(pattern):
    def sentences(content):
        found = (re.findall(pattern, block, re.MULTILINE) for block in content.split("\n\n"))
        return [words for words in found if words]

    return sentences


FILES = {
    "sst2/*": ("model=bow data.text_column=sentence", column(0, header=1)),
    "cola/*": ("model=bow data.header=[source,label,mark,text]", column(3)),
    "stsb/*.tsv": (f"model=bow task=regression {PAIRS}", column(7, header=1)),
    "goemotions/*.tsv": (f"model=bow task=multilabel {EMOTIONS}", quoted_column),
    "tatoeba_cmn/*": ("model=lstm data.format=tsv data.header=[text,target,by]", column(0)),
    "conll2003/*": ("model=lstm_tagger data.format=conll", blocks(r"^(?!-DOCSTART-)(\S+) ")),
    "ud_partut/*.conllu": ("model=lstm_tagger", blocks(r"^\d+\t([^\t]+)")),
    "code_alpaca/*.json": (
        f"model=gpt {ALPACA}",
        lambda content: [x["instruction"].split() for x in json.loads(content)],
    ),
}


@pytest.mark.parametrize("pattern", FILES)
def test_every_row_and_word_is_read(real_data, pattern):
    folder, (settings, count) = real_data("files"), FILES[pattern]
    names = str(folder / "goemotions/emotions.txt")
    overrides = [x.replace("EMOTIONS", names) for x in settings.split()]
    paths = sorted(folder.glob(pattern))
    assert paths
    for path in paths:
        config = seqlab.compose(*overrides, "data=files", f"data.test={path}")
        split = build_data(OmegaConf.to_container(config)).split("test")
        texts = [text for chunk in split.chunks() for text in chunk["text"]]
        found = [text.split() if isinstance(text, str) else text for text in texts]
        expected = count(path.read_text(encoding="utf-8-sig"))
        print(path.relative_to(folder), len(found), "rows", sum(map(len, found)), "words")
        assert [*map(len, found)] == [*map(len, expected)]
        assert split.is_scored != path.match("stsb/test.tsv")
