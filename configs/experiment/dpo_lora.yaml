# @package _global_
# Tune a small chat model on your preferences. Name the files with data.train= and so on.
defaults:
  - override /model: hf_causal
  - override /adapter: lora
  - override /task: preference
  - override /data: files

tags: [preference, lora]
init_from: HuggingFaceTB/SmolLM2-135M-Instruct
max_source_length: 512

adapter:
  target_modules: [q_proj, k_proj, v_proj, o_proj]
task:
  chat: true
data:
  batch_size: 4
search:
  max_new_tokens: 48
optimizer:
  lr: 0.0002
schedule:
  warmup_steps: 5
trainer:
  max_epochs: 1
  gradient_clip_val: 1.0
