"""Every released name that has moved or been renamed, with what stands in for it.

| Released name | Today |
| --- | --- |
| `module` | Another module |
| `module:name`, `module:Class.name` | A name in the same module or class, or `module:name` |
| `module:Class(subclasses)` | A function that is called with each new subclass |
"""

ALIASES = {
    "seqlab.build": "seqlab.runs.build",
    "seqlab.sources": "seqlab.runs.sources",
    "seqlab.checkpoint": "seqlab.weights.checkpoint",
    "seqlab.transfer": "seqlab.weights.transfer",
    "seqlab.trust": "seqlab.weights.trust",
    "seqlab.files": "seqlab.outputs.files",
    "seqlab.pictures": "seqlab.outputs.pictures",
    "seqlab.instantiate": "seqlab.settings.instantiate",
    "seqlab.runs.settings": "seqlab.settings.compare",
    "seqlab.runs.summary": "seqlab.reports.summary",
    "seqlab.runs.tables": "seqlab.reports.tables",
    "seqlab.pipeline": "seqlab.predictors.pipeline",
    "seqlab.sentences": "seqlab.data.sentences",
    "seqlab.cli.train": "seqlab.runs.train",
    "seqlab.cli.eval": "seqlab.runs.evaluate",
    "seqlab.cli.predict": "seqlab.runs.predict",
    "seqlab.cli.export": "seqlab.runs.export",
    "seqlab.cli.results": "seqlab.runs.results",
    "seqlab.cli.logs": "seqlab.runs.logs",
    "seqlab.training.windows": "seqlab.training.accumulation",
    "seqlab.build:heads": "seqlab.compat.functions:heads",
    "seqlab.build:draw_blueprint": "make_blueprint",
    "seqlab.cli.sweep_ranks:seat_ranks": "check_ranks",
    "seqlab.data.cache:IDS": "seqlab.compat.data:IDS",
    "seqlab.data.cache:NUMBER": "seqlab.compat.data:NUMBER",
    "seqlab.data.cache:FLAG": "seqlab.compat.data:FLAG",
    "seqlab.data.cache:TEXT": "seqlab.compat.data:TEXT",
    "seqlab.data.cache:COLUMNS": "seqlab.compat.data:COLUMNS",
    "seqlab.data.module:TextDataModule.require": "seqlab.compat.data:require",
    "seqlab.data.module:TextDataModule(subclasses)": "seqlab.compat.data:prepare_subclass",
    "seqlab.instantiate:accepted": "seqlab.compat.functions:accepted",
    "seqlab.readers.records:read_records": "seqlab.compat.functions:read_records",
    "seqlab.runs.resuming:DEALING": "BATCHING",
    "seqlab.sources:read_vetted": "read_trusted",
    "seqlab.trust:vet": "check_trust",
    "seqlab.tasks.base:Task.observe": "init_from_data",
    "seqlab.tasks.base:Task.window": "accumulation",
    "seqlab.tasks.base:Task.measures": "seqlab.compat.tasks:measures",
    "seqlab.tasks.base:Task.counts": "seqlab.compat.tasks:counts_by_example",
    "seqlab.tasks.base:Task(subclasses)": "seqlab.compat.tasks:prepare_subclass",
    "seqlab.tasks.seq2seq:Seq2Seq.counts": "seqlab.compat.tasks:counts_by_setting",
    "seqlab.tasks.seq2seq:Seq2Seq.text_metrics": "metric_collection",
    "seqlab.tasks.pretraining:Pretraining.measures": "seqlab.compat.tasks:measures_by_term",
    "seqlab.tasks.pretraining:Pretraining.counts": "seqlab.compat.tasks:counts_by_term",
    "seqlab.training.callbacks:Mode": "seqlab.contracts:Direction",
    "seqlab.training.callbacks:direction": "seqlab.compat.stored:guessed_direction",
    "seqlab.training.windows:Counts": "seqlab.contracts:Units",
    "seqlab.training.windows:Turn": "MicroBatch",
    "seqlab.training.windows:Window": "AccumulationStep",
    "seqlab.build:build_trainer": "seqlab.runs.trainer:build_trainer",
    "seqlab.runs.summary:log": "seqlab.reports.checks:log",
    "seqlab.data.splits:log": "seqlab.data.fields:log",
}

# `init_from=` may replace one of these with the source's class, as it did when they were released.
RELEASED_MODELS = [
    "seqlab.models.bert.BertClassifier",
    "seqlab.models.bert.BertPretrainer",
    "seqlab.models.bow.BagOfNgrams",
    "seqlab.models.bow.BagOfWords",
    "seqlab.models.hf.HfClassifier",
    "seqlab.models.hf.HfSeq2Seq",
    "seqlab.models.lstm.LSTMSeq2Seq",
    "seqlab.models.t5.T5",
]
