# AdamW against Muon for a small GPT, along three budgets of tokens.
# The three files are the first 36,000 lines of Tiny Shakespeare, the next 2,000 and the last 2,000.
output: logs/shakespeare_study
common:
  - model=gpt
  - model.width=64
  - model.feed_forward_size=192
  - model.max_positions=64
  - tokenizer.vocab_size=512
  - data=files
  - data.unit=paragraph
  - data.train=data/shakespeare/train.txt
  - data.validation=data/shakespeare/validation.txt
  - data.test=data/shakespeare/test.txt
  - data.batch_size=16
  - schedule=linear
  - schedule.warmup_steps=10
  - trainer.gradient_clip_val=1.0
  - search.max_new_tokens=16
methods:
  AdamW:
    overrides: [optimizer=adamw]
    tune:
      optimizer.lr: {log: [1e-3, 1e-2]} # it needs lower rates than Muon
  Muon: [optimizer=muon]
tune:
  optimizer.lr: {log: [2e-3, 5e-2]}
trials: 3
seeds: 4
metric: bits_per_byte
along:
  max_tokens_seen: [3e4, 1.2e5, 4.8e5]
