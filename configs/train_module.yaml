# Adds the group data= for a plain LightningModule, which has no task to do so.
# seqlab-train switches to this file when it is needed.
defaults:
  - data: null
  - train
  - _self_
