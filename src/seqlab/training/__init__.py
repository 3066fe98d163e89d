"""What happens inside the Trainer's loops.

For any module: resume, checkpoints, signals, monitoring, guard, means, cost, randomness, ranks,
callbacks, loggers, averaging, loss_scale and lightning_internals. For a plain one: plain_scoring.

For a task: module, which has its steps, and terms, accumulation, metrics, sharding, decay, muon,
parameter_groups and schedules.
"""
