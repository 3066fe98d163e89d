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
    "seqlab.pipeline": "seqlab.predictors.pipeline",
    "seqlab.sentences": "seqlab.data.sentences",
    "seqlab.cli.train": "seqlab.runs.train",
    "seqlab.cli.eval": "seqlab.runs.evaluate",
    "seqlab.cli.predict": "seqlab.runs.predict",
    "seqlab.cli.export": "seqlab.runs.export",
    "seqlab.cli.results": "seqlab.runs.results",
    "seqlab.cli.logs": "seqlab.runs.logs",
    "seqlab.training.windows": "seqlab.training.accumulation",
}
