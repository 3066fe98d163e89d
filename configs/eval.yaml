# ??? stands for "as in the checkpoint".
defaults:
  - _self_
  - task: from_checkpoint # which chooses data=from_checkpoint
  - search: from_checkpoint
  - trainer: default # takes a CUDA GPU if there is one
  - callbacks: progress_bar
  - logger: none
  - hydra: default

ckpt_path: null
pretrained: null # or a hub name or a folder, in place of ckpt_path
revision: null # of that hub model: a branch, a tag or a commit
trust_checkpoint: false # true lets a checkpoint name any code to run
base_path: null # a copy of the model that an adapter or a preference run started from, if it has moved
split: test # with the named test sets; or test_NAME, validation or train
tags: []

# For a GPU. trainer=gpu turns the first three on.
tf32: null # float32 matrix products with 10-bit mantissas; null leaves PyTorch's choice
pin_memory: false # batches are copied to the GPU while it works
persistent_workers: false # data.num_workers stay from one epoch to the next
padded: null # true takes a model's path for GPUs, false that for CPUs; null goes by the device

seed: ??? # for sampling
prefix: ???
max_source_length: ???
max_target_length: ???
special_tokens_in_text: ???
chat_template_kwargs: ???

output_dir: ${hydra:runtime.output_dir}

hydra:
  job:
    name: eval
