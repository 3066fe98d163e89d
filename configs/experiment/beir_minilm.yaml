# @package _global_
# Fine-tune MiniLM on the training queries of a BEIR folder, which data.path= names.
defaults:
  - override /model: hf_encoder
  - override /data: beir

tags: [beir, retrieval]
init_from: sentence-transformers/all-MiniLM-L6-v2
monitor: val/ndcg_at_10
freeze: [inner.embeddings]

model:
  config_overrides:
    attention_probs_dropout_prob: 0.0 # which would rule out the fused kernel on a CPU
data:
  batch_size: 32
  validation_fraction: 0.05
optimizer:
  lr: 5.0e-5
schedule:
  warmup_steps: 5
trainer:
  max_epochs: 2
  check_val_every_n_epoch: 2 # each one embeds the whole corpus
  gradient_clip_val: 1.0
