# Bags of words and of n-grams on three sets of TweetEval (Barbieri et al. 2020).
# data/tweeteval is the folder `datasets` of github.com/cardiffnlp/tweeteval.
output: logs/tweeteval_study
common: [data=files, data.by_length=false, data.batch_size=64, trainer.max_epochs=5]
methods:
  words: [model=bow, model.embedding_size=64, "model.hidden_sizes=[]"]
  n-grams:
    overrides: [model=ngram, model.sparse=true, model.dropout=0.5, optimizer=sgd]
    tune:
      optimizer.lr: {log: [0.3, 30]} # SGD needs higher rates than AdamW
tune:
  optimizer.lr: {log: [3e-4, 3e-2]}
trials: 4
seeds: 5
metric: macro_f1
across:
  emotion:
    overrides:
      - data.train=data/tweeteval/emotion/train_text.txt
      - data.train_target=data/tweeteval/emotion/train_labels.txt
      - data.validation=data/tweeteval/emotion/val_text.txt
      - data.validation_target=data/tweeteval/emotion/val_labels.txt
      - data.test=data/tweeteval/emotion/test_text.txt
      - data.test_target=data/tweeteval/emotion/test_labels.txt
  irony:
    metric: f1/1 # as in TweetEval's paper: the F1 of the ironic class
    overrides:
      - data.train=data/tweeteval/irony/train_text.txt
      - data.train_target=data/tweeteval/irony/train_labels.txt
      - data.validation=data/tweeteval/irony/val_text.txt
      - data.validation_target=data/tweeteval/irony/val_labels.txt
      - data.test=data/tweeteval/irony/test_text.txt
      - data.test_target=data/tweeteval/irony/test_labels.txt
  offensive:
    overrides:
      - data.train=data/tweeteval/offensive/train_text.txt
      - data.train_target=data/tweeteval/offensive/train_labels.txt
      - data.validation=data/tweeteval/offensive/val_text.txt
      - data.validation_target=data/tweeteval/offensive/val_labels.txt
      - data.test=data/tweeteval/offensive/test_text.txt
      - data.test_target=data/tweeteval/offensive/test_labels.txt
