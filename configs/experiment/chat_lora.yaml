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
  target_modules: [q_proj, k_proj, v_proj, o_proj]
data:
  messages_column: messages
  batch_size: 4
search:
  max_new_tokens: 96
optimizer:
  lr: 0.001
schedule:
  warmup_steps: 5
trainer:
  max_steps: 100
  gradient_clip_val: 1.0
