# Any data set on the hub: data=hub data.name=... and its columns.
defaults:
  - base
  - _self_

_target_: seqlab.data.hub.HubData
name: null
subset: null
path: null # a local copy: a folder with train.parquet, test.parquet and so on
