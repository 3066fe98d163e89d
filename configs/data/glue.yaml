# Wang et al., 2019. For data.subset=stsb, whose labels are scores, choose the task for a number.
defaults:
  - hub
  - _self_

_target_: seqlab.data.glue.Glue
name: nyu-mll/glue
subset: sst2 # or cola, mrpc, qqp, stsb, mnli, qnli, rte, wnli
text_column: null # this and pair_column follow the subset
label_column: label
