# For a model that names no task, and so no data: a plain LightningModule. It is chosen by itself.
defaults:
  - data: null
  - train
  - _self_
