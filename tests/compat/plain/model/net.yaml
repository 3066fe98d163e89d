_target_: split_points.Net
lr: 0.5
