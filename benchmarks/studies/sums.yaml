# Do true rewards teach a small GPT to add, and do random ones? First run `python -m benchmarks.sums`.
# The task with random rewards needs `--config-dir examples/rewards`.
output: logs/sums/study
common:
  - model=gpt
  - init_from=logs/sums/warm/checkpoints/last.ckpt
  - task=reward
  - task.template={text}
  - search.max_new_tokens=4
  - data=files
  - data.train=logs/sums/train.jsonl
  - data.validation=logs/sums/validation.jsonl
  - data.test=logs/sums/test.jsonl
  - data.by_length=false
  - trainer.max_epochs=3
  - trainer.gradient_clip_val=1.0
methods:
  no training:
    overrides: [trainer.max_steps=1]
    tune: {optimizer.lr: [0.0]}
  true rewards: []
  random rewards: [task._target_=variants.RandomRewards]
tune:
  optimizer.lr: {log: [3e-5, 3e-3]}
trials: 3
seeds: 5
metric: pass_at_1
compare: [[true rewards, random rewards]]
