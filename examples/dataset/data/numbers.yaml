defaults:
  - base
  - _self_

_target_: my_numbers.Numbers
label_column: label
target_column: target
count: 200
