"""Translate between transformers' generation_config.json and the settings of our search."""

from collections.abc import Mapping
from typing import Any

from seqlab.search.options import SAMPLING, SEARCH

# Options of `generate` that change which tokens it chooses, each with the value that turns it off.
UNSUPPORTED: dict[str, Any] = {"typical_p": 1, "encoder_repetition_penalty": 1, "guidance_scale": 1}
UNSUPPORTED |= {"num_beam_groups": 1}
UNSUPPORTED |= dict.fromkeys(
    [
        *("bad_words_ids", "force_words_ids", "suppress_tokens", "begin_suppress_tokens"),
        *("sequence_bias", "constraints", "forced_decoder_ids", "token_healing"),
        *("min_p", "top_h", "epsilon_cutoff", "eta_cutoff", "penalty_alpha", "dola_layers"),
        *("encoder_no_repeat_ngram_size", "exponential_decay_length_penalty"),
        *("renormalize_logits", "watermarking_config"),
    ]
)


def read_search(
    published: Mapping[str, Any], end_id: int | None, has_prompts: bool
) -> dict[str, Any]:
    """The `search` section, for a model whose own end token is `end_id`."""
    options = {key: published[key] for key in SEARCH if published.get(key) is not None}
    if has_prompts:  # their lengths count a prompt's tokens, and ours do not
        options = {key: x for key, x in options.items() if key not in ("min_length", "max_length")}
    if stop := published.get("stop_strings"):
        options["stop"] = [stop] if isinstance(stop, str) else stop
    if least := published.get("min_new_tokens"):
        options["min_length"] = least + 1
    ends = options.pop("eos_token_id", end_id)
    if end_id is not None and (ends := ends if isinstance(ends, list) else [ends]) != [end_id]:
        options["eos_token_id"] = ends
    if asked := [key for key, off in UNSUPPORTED.items() if (published.get(key) or off) != off]:
        options["unsupported"] = asked
    return {"_target_": "seqlab.search.options.SearchOptions", **options}


def published_generation(files: Mapping[str, Any]) -> dict[str, Any]:
    """From a hub model's files. An older model has these settings in its config.json."""
    names = {*SEARCH, *UNSUPPORTED, "min_new_tokens", "stop_strings"}
    config = files["config.json"].items()
    older = {key: x for key, x in config if key in names or key.endswith("_token_id")}
    return dict(files.get("generation_config.json", older))


def for_generate(search: dict[str, Any], has_prompts: bool) -> dict[str, Any]:
    """transformers objects to the options of beams when there is one, and of sampling without."""
    idle = {"early_stopping", "length_penalty"} if search.get("num_beams", 1) == 1 else set()
    idle |= set() if search.get("do_sample") else {*SAMPLING}
    if has_prompts:
        new_tokens = search.get("max_new_tokens") or search.get("max_length", 128) - 1
        search, idle = search | {"max_new_tokens": new_tokens}, idle | {"min_length", "max_length"}
    search = search | {"top_k": 0} if search.get("top_k", 0) is None else search
    kept = {key: search[key] for key in SEARCH if search.get(key) is not None and key not in idle}
    return {"stop_strings" if key == "stop" else key: value for key, value in kept.items()}
