# ??? stands for "as in the checkpoint".
defaults:
  - search: from_checkpoint
  - hydra: default
  - _self_

ckpt_path: null
input: null # .txt with one text a line, or .jsonl with one record a line
output: null # .jsonl
encoding: utf-8-sig # of the input: UTF-8, with or without a byte-order mark
text_field: text # of a .jsonl record
device: cpu

batch_size: ???
max_tokens: ???
prefix: ???
max_source_length: ???

# The output file is all that predict writes.
hydra:
  job:
    name: predict
  run:
    dir: .
  output_subdir: null
  job_logging:
    handlers:
      console:
        stream: ext://sys.stderr
      file:
        delay: true
    root:
      handlers: [console]
