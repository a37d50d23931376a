"""From run format 1 to format 2."""

import json
import re
from typing import Any

import numpy as np

from tfcaption.utils.arrays import Arrays

PAPERS = ("nic", "soft", "hard", "semantic", "adaptive", "eca", "keyword", "best")
# The attributes of `Decoder`, which users' decoders inherit.
BASE_RENAMES = {
    "table": "token_embedding/embeddings",
    "word_bias": "output_bias",
    "words": "output_projection",
}
# The attributes of the papers' decoders. A user's decoder may have its own with these names.
PAPER_RENAMES = {
    "first_h": "initial_hidden",
    "first_c": "initial_cell",
    "lstm": "cell",
    "image": "image_projection",
    "summary": "pooled_projection",
    "widen": "value_projection",
    "narrow": "embedding_projection",
    "before": "input_attention_layer",
    "after": "output_attention_layer",
    "adaptive": "adaptive_attention",
}
ENCODER_RENAMES = {"usual": "mean_target", "centre": "center", "shares": "frequencies"}
STATE_RENAMES = {
    "images": "images_checksum",
    "sums": "totals",
    "best": "best_score",
    "stale": "epochs_without_improvement",
}
TOTALS_RENAMES = {"words": "num_tokens", "captions": "num_captions"}


def migrate_config(config: dict[str, Any]) -> dict[str, Any]:
    """Return the format 2 content of `run.json`."""
    recipe = config["recipe"] | {"tokenizer": "normalized"}
    if recipe["paper"] == "best":
        recipe = {"rerank": 0.0, "self_critical_share": 1.0} | recipe
    tokenizer = {key: config[key] for key in ("language", "dictionary")} | {"scheme": "normalized"}
    return config | {
        "recipe": recipe,
        "base_paper": recipe["paper"] if recipe["paper"] in PAPERS else "nic",
        "tokenizer": tokenizer,
        "decoder_checksum": "",
    }


def migrate_arrays(arrays: Arrays, has_custom_decoder: bool) -> Arrays:
    """Return the format 2 content of `weights.npz` or `resume.npz`."""
    is_paper = not has_custom_decoder or "decoder/first_h/kernel" in arrays
    renames = BASE_RENAMES | (PAPER_RENAMES if is_paper else {})

    def rename_key(key: str) -> str:
        group, _, path = key.partition("/")
        if group == "began":
            return "stage_start/" + rename_key(path)
        if group == "tuned":
            return "backbone/" + path
        if group == "encoder":
            return "encoder/" + ENCODER_RENAMES.get(path, path)
        lstm = re.fullmatch(r"(.+)/word/(kernel|bias)", path)
        if lstm and f"decoder/{lstm[1]}/recurrent/kernel" in arrays:
            path = f"{lstm[1]}/input_projection/{lstm[2]}"
        attribute, separator, rest = path.partition("/")
        return f"decoder/{renames.get(attribute, attribute)}{separator}{rest}"

    groups = ("decoder/", "tuned/", "encoder/", "began/")
    migrated = {rename_key(key): x for key, x in arrays.items() if key.startswith(groups)}
    if "optimizer/0" in arrays:
        migrated |= _name_optimizer_slots(arrays, migrated)
    if "position" in arrays:
        state = _rename_keys(json.loads(arrays["position"].tobytes()), STATE_RENAMES)
        state["totals"] = _rename_keys(state["totals"], TOTALS_RENAMES)
        migrated["training_state"] = np.frombuffer(json.dumps(state).encode(), np.uint8)
    return migrated


def _name_optimizer_slots(arrays: Arrays, weights: Arrays) -> Arrays:
    """Format 1 numbered Adam's variables: the step, the rate, and two for each trained weight."""
    slots, index = {"optimizer/iterations": arrays["optimizer/0"]}, 2
    for name, weight in weights.items():
        momentum = arrays.get(f"optimizer/{index}")
        is_trained = name.startswith(("decoder/", "backbone/")) and "/moving_" not in name
        if is_trained and momentum is not None and momentum.shape == weight.shape:
            slots[f"optimizer/{name}/momentum"] = momentum
            slots[f"optimizer/{name}/velocity"] = arrays[f"optimizer/{index + 1}"]
            index += 2
    return slots


def _rename_keys(values: dict[str, Any], renames: dict[str, str]) -> dict[str, Any]:
    return {renames.get(key, key): value for key, value in values.items()}
