# @package _global_
# Fine-tune GPT-2 on science questions. The test split is scored before and after.
defaults:
  - override /model: hf_causal
  - override /task: multiple_choice
  - override /data: arc_easy

tags: [arc, multiple_choice]
init_from: openai-community/gpt2
monitor: val/acc
test_before: true

data:
  batch_size: 8
optimizer:
  lr: 5.0e-5
schedule:
  warmup_steps: 20
trainer:
  max_epochs: 2
  gradient_clip_val: 1.0
