# ??? stands for "as in the checkpoint".
defaults:
  - search: from_checkpoint
  - hydra: no_folder
  - _self_

ckpt_path: null
pretrained: null # or a hub name or a folder, in place of ckpt_path
trust_checkpoint: false # true lets a checkpoint name any code to run
input: null # .txt with one text a line, or .jsonl with one record a line
output: null # .jsonl
encoding: utf-8-sig # of the input: UTF-8, with or without a byte-order mark
text_field: text # of a .jsonl record
device: cpu
precision: 32-true # bf16-true and int8 change some answers, and are faster on recent hardware

batch_size: ???
max_tokens: ???
prefix: ???
max_source_length: ???

hydra:
  job:
    name: predict
