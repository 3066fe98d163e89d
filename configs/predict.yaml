# ??? stands for "as in the checkpoint".
defaults:
  - task: null # by default, the model's own
  - search: from_checkpoint
  - hydra: no_folder
  - _self_

ckpt_path: null
pretrained: null # or a hub name or a folder, in place of ckpt_path
revision: null # of that hub model: a branch, a tag or a commit
trust_checkpoint: false # true lets a checkpoint name any code to run
base_path: null # a copy of the model that an adapter or a preference run started from, if it has moved
input: null # a file or a folder, as for data=files
output: null # .jsonl
text_field: null # the column to read; by default the one that was trained on, or text
pair_field: null
encoding: utf-8 # these seven are as in data/files.yaml
format: null
unit: null
delimiter: null
quoting: null
header: null
extra_cells: null
seed: null # for sampling; drawn, and logged, when none is given
device: auto # takes a GPU if there is one; or cpu, cuda, cuda:1, mps
padded: null # true takes a model's path for GPUs, false that for CPUs; null goes by the device
precision: 32-true # bf16-true changes some answers, and is faster on recent hardware

batch_size: ???
max_tokens: ???
prefix: ???
max_source_length: ???
special_tokens_in_text: ???
chat_template_kwargs: ???

hydra:
  job:
    name: predict
