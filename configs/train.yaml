defaults:
  - _self_
  - model: lstm # names a task and a tokenizer, and the task names toy data
  - adapter: null # lora trains small matrices beside the model's own weights
  - optimizer: adamw
  - schedule: linear
  - loss_scale: dynamic
  - search: default
  - trainer: cpu
  - callbacks: default
  - logger: csv
  - hydra: default
  - optional project: default # what all runs of a project share, such as its default model
  - experiment: null # a complete recipe, on top of all the above
  - hparams_search: null
  - optional local: default # this machine's settings, which git ignores
  - debug: null

seed: null # drawn, and recorded in config.yaml, when none is given
tags: []
monitor: val/loss # picks best.ckpt
monitor_mode: null # min or max; needed only if the metric does not say which is better
test: true # score the best checkpoint on the test split
test_before: false # also score the starting weights there, as before/...
compile: false
gradient_checkpointing: false # true keeps only each block's input: far less memory, for a second forward pass
max_tokens_seen: null # train on this many tokens, for however many epochs; the schedule follows it
save_every_n_steps: 1000 # last.ckpt; it is also saved after each validation and epoch
ckpt_path: null # resume from here; the config then comes from the checkpoint
init_from: null # start from the model and tokenizer of a checkpoint, a hub name or a folder
revision: null # of that hub model: a branch, a tag or a commit
freeze: null # patterns of parameter names that are not trained, as in ["*embeddings"]
trust_checkpoint: false # true lets a checkpoint name any code to run
base_path: null # a copy of the model that an adapter or a preference run started from, if it has moved

# For a GPU. trainer=gpu turns the first three on.
tf32: null # float32 matrix products with 10-bit mantissas; null leaves PyTorch's choice
pin_memory: false # batches are copied to the GPU while it works
persistent_workers: false # data.num_workers stay from one epoch to the next
padded: null # true takes a model's path for GPUs, false that for CPUs; null goes by the device

# Preprocessing. The checkpoint keeps it for eval and predict.
prefix: ""
max_source_length: null
max_target_length: null
special_tokens_in_text: false # true reads a "[SEP]" or "</s>" in a text as that token
chat_template_kwargs: null # the template's own arguments, as in +chat_template_kwargs.enable_thinking=false

output_dir: ${hydra:runtime.output_dir}

hydra:
  job:
    name: train
