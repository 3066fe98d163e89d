# FSDP2, for BERT and T5. To try it without GPUs, add trainer.accelerator=cpu trainer.devices=2.
defaults:
  - gpu
  - _self_

devices: auto
strategy:
  _target_: seqlab.training.sharding.Sharded
