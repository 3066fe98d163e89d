# FSDP2, for a hub model or any with shard_units(). Without GPUs, add trainer.accelerator=cpu trainer.devices=2.
defaults:
  - gpu
  - _self_

devices: auto
strategy:
  _target_: seqlab.training.sharding.Sharded

# Worked out, not measured: gigabytes on each GPU for BERT large (336 million parameters) under
# bf16-mixed with AdamW, with 32 texts of 128 tokens on each.
#                                                             1 GPU   DDP   FSDP2, 8   FSDP2, 64
# Weights, gradients and two moments: 16 bytes a parameter      5.4   5.4        0.7         0.1
# DDP's copy of the gradients: 4 bytes                                1.3
# Gathered: embeddings, heads and two blocks, at 8 bytes                         0.5         0.5
# Autocast's copy of the weights: 2 bytes                       0.7   0.7        0.7         0.7
# Activations: 34 bytes for each token, unit and layer          3.4   3.4        3.4         3.4
# Sum, without CUDA's own context                               9.5  10.8        5.3         4.7
# With gradient_checkpointing=true                              6.0   7.3        1.8         1.2
