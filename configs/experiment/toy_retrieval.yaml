# @package _global_
# Learn to find the passage about an animal, which does not name it.
defaults:
  - override /model: hf_encoder

tags: [toy, retrieval]
monitor: val/ndcg_at_10

trainer:
  max_epochs: 2
