# @package _global_
# Score a hub model on GSM8K with 5 shots and greedy decoding. It takes no training step.
defaults:
  - override /model: hf_causal
  - override /task: reward
  - override /data: gsm8k

tags: [gsm8k, reward]
init_from: HuggingFaceTB/SmolLM2-135M-Instruct

task:
  shots: 5
  samples: 1
search:
  max_new_tokens: 256
  stop: ["Question:"] # or the model goes on with a question of its own
trainer:
  max_epochs: 0
  limit_val_batches: 0
