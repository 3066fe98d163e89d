"""What only a `Task` needs in order to be trained, scored, used and exported.

builder.py      `TaskBuilder`, which runs/train.py and runs/evaluate.py call
assemble.py     from a config or a checkpoint to the data, the model and the task
sources.py      where the weights come from: ckpt_path=, pretrained= or init_from=
init_from.py    carries another model's weights over to the run's model
scored_data.py  the data of seqlab-eval
stored_rows.py  keeps a stored run's rows, though a default has changed
writers.py      writes a scored split's predictions, pictures and details
predict.py      seqlab-predict
export.py       seqlab-export
"""
