# Thakur et al., 2021
defaults:
  - base
  - _self_

_target_: seqlab.tasks.retrieval.beir.Beir
path: null # a folder with corpus.jsonl, queries.jsonl, and qrels/ with train.tsv, dev.tsv or test.tsv
