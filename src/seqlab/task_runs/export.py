"""seqlab-export: write a checkpoint as a folder that transformers loads."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from torch.utils._pytree import tree_leaves

from seqlab.errors import InputError, brief
from seqlab.interop.folder import (
    Dtype,
    documents_of,
    to_transformers,
    write_folder,
    write_pretrained,
)
from seqlab.interop.peft_adapter import CONFIG, WEIGHTS, is_adapter, task_type_of
from seqlab.runs.inputs import names_a_checkpoint
from seqlab.runs.job import Job
from seqlab.settings.instantiate import check_types, instantiate
from seqlab.settings.project import original
from seqlab.settings.rules import BUILT_WITH_THE_MODEL
from seqlab.task_runs.assemble import build_model, build_pipeline, restore
from seqlab.task_runs.sources import merged, of_a_task, with_base
from seqlab.weights.checkpoint import Checkpoint
from seqlab.weights.trust import read_trusted

log = logging.getLogger(__name__)


def run(config: dict[str, Any], job: Job) -> None:
    for key in "ckpt_path", "output":
        if not config[key]:
            raise InputError(f"{key}= is missing: write ckpt_path=best.ckpt output=FOLDER.")
    check_types(config, {"with_search": bool, "merge": bool, "dtype": Dtype | None})
    path, folder = config["ckpt_path"], Path(config["output"]).expanduser()
    stored = of_a_task(read_trusted(path, config, job, BUILT_WITH_THE_MODEL), path)
    checkpoint = _with_our_class(merged(stored, config, job))
    if not config["merge"]:
        return _write_adapter(stored, checkpoint, folder, config, job)
    write_pretrained(checkpoint, folder, config["with_search"], config["dtype"])
    log.info("Wrote the model and its tokenizer to %s", config["output"])
    if prefix := checkpoint.blueprint.config["prefix"]:
        log.info("The folder has no place for a prefix: start each text with %r.", prefix)


def _write_adapter(
    stored: Checkpoint, whole: Checkpoint, folder: Path, given: dict[str, Any], job: Job
) -> None:
    """`whole` is `stored` with its adapter merged."""
    stored, model = with_base(stored, given, job)
    blueprint = stored.blueprint
    if not (blueprint.config.get("adapter") and blueprint.base):
        raise InputError("merge=false needs a run with adapter= and init_from=: remove it.")
    name, revision = blueprint.base["name"], blueprint.base["revision"]
    if not (given["base_path"] or names_a_checkpoint(name)) and is_adapter(name, revision):
        raise InputError(f"peft cannot put an adapter on {name}, which is one: remove merge=false.")
    adapter = instantiate(blueprint.config["adapter"], "adapter")
    model, _ = build_model(blueprint, stored.weights, model)
    architecture = whole.blueprint.architecture
    settings, tensors = adapter.exported(
        model, whole.weights, lambda weights: to_transformers(architecture, weights)[1]
    )
    settings |= {"base_model_name_or_path": name, "revision": revision}
    documents = documents_of(
        whole, to_transformers(architecture, whole.weights)[0], given["with_search"]
    )
    settings["task_type"] = task_type_of(documents.pop("config.json"))
    write_folder(folder, documents | {CONFIG: settings}, {WEIGHTS: tensors})
    log.info("Wrote the adapter to %s", folder)


def _with_our_class(checkpoint: Checkpoint) -> Checkpoint:
    """transformers computes what our class does, so a project's copy has to compute that too."""
    blueprint = checkpoint.blueprint
    copy = blueprint.architecture["_target_"]
    if (source := original(copy)) == copy:
        return checkpoint
    architecture = blueprint.architecture | {"_target_": source}
    ours = replace(checkpoint, blueprint=replace(blueprint, architecture=architecture))
    wanted = _outputs_on_a_sample(checkpoint)
    refusal = f"Cannot export this checkpoint: transformers has the architecture of {source}, and"
    try:
        torch.testing.assert_close(_outputs_on_a_sample(ours), wanted, rtol=1e-3, atol=1e-4)
    except InputError as error:
        raise InputError(f"{refusal} {copy} has other settings or weights. {error}") from error
    except AssertionError as error:
        raise InputError(f"{refusal} {copy} gives other outputs ({brief(error)}).") from error
    return ours


def _outputs_on_a_sample(checkpoint: Checkpoint) -> list[torch.Tensor]:
    """All that the model returns for a text of random tokens, and the numbers in its answer."""
    short = {"do_sample": False, "min_length": 0, "max_new_tokens": 8, "num_return_sequences": 1}
    blueprint = restore(checkpoint, {"search": short})
    tokenizer = Tokenizer.from_str(blueprint.tokenizer)
    ids = torch.randint(tokenizer.get_vocab_size(), [16], generator=torch.Generator())
    special = [x.content for _, x in sorted(tokenizer.get_added_tokens_decoder().items())[:8]]
    text = " ".join([tokenizer.decode(ids.tolist()), *special])

    pipeline = build_pipeline(blueprint, checkpoint.weights, checkpoint.task_weights)
    outputs: list[Any] = []
    pipeline.model.register_forward_hook(lambda module, inputs, output: outputs.append(output))
    outputs += pipeline.predict([dict.fromkeys(pipeline.fields, text)])
    numbers = (x for x in tree_leaves(outputs) if isinstance(x, float | torch.Tensor))
    return [torch.as_tensor(x) for x in numbers]
