# @package _global_
# Teach a small chat model the replies of your conversations. Name the files with data.train= and so on.
defaults:
  - override /model: hf_causal
  - override /adapter: lora
  - override /data: files

tags: [chat, lora]
init_from: HuggingFaceTB/SmolLM2-135M-Instruct
test_before: true
max_source_length: 1024

adapter:
  r: 4
  alpha: 32
data:
  messages_column: messages
  batch_size: 2
search:
  max_new_tokens: 96
optimizer:
  lr: 0.0015
schedule:
  warmup_steps: 10
trainer:
  max_steps: 320
  gradient_clip_val: 1.0
