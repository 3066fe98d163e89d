_target_: split_points.Points
