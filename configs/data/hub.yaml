# Any data set on the hub: data=hub data.name=... and its columns.
defaults:
  - base
  - _self_

_target_: seqlab.data.hub.HubData
name: null
subset: null
path: null # a local copy: a folder with train.parquet, test.parquet and so on
revision: null # a commit, tag or branch on the hub
data_files: null # only these files: a pattern, a list, or either for each split
splits: # the data set's own name for each, as in data.splits.validation=validation_matched
  train: null
  validation: null
  test: null
