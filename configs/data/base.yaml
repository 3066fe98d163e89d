# Settings that every data set has. A task's field NAME is read from the column NAME_column.
text_column: text
pair_column: null # a second text, for a task with a Pair field
label_column: null # for a task that takes several labels, also a list with a column of flags for each
target_column: null
messages_column: null # conversations, which a language model reads in place of texts and targets
choices_column: null # for task=multiple_choice; by default, choices
group_column: null # rows with one value here stay together in a hold-out, a fold and the report's test
label_names: null # of 0, 1, ... as in [neg, pos] or in a file's lines; or a map, as in {1: neg}
label_separator: null # joins the labels within a cell, for a task that takes several
label_flags: null # whether [0,1] is a flag for each label; needed only if the rows fit both readings
check_labels: true # false accepts classes that look like scores, lists or ids

seed: 0 # of splits and synthetic data; the run's own seed never moves them
validation_fraction: 0.1 # of train, where there is no validation split
train_rows: null # train on this many rows, drawn under data.seed
num_folds: null # cross-validation: validation is the part of train that `fold` names, from 0
fold: null
stratify: true # each class has its share of the hold-out, of each fold and of train_rows
tests: null # further test sets by name, as in +data.tests.news=FILE; for the hub, a split's name

batch_size: 32
max_tokens: null # a budget for each batch, padding included; with batch_size, both hold
by_length: true # false draws training batches at random, for models that need no padding
num_workers: 0
tokenise_workers: null # processes; by default one for each 20,000 rows, up to the cores
cache_dir: null # by default, inside the cache of `datasets`
