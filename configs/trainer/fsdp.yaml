# FSDP2, for a model with shard_units(). Without GPUs, add trainer.accelerator=cpu trainer.devices=2.
defaults:
  - gpu
  - _self_

devices: auto
strategy:
  _target_: seqlab.training.sharding.Sharded
