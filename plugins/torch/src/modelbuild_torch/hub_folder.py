"""What a Hugging Face folder says of itself, read without PyTorch."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from modelbuild import BuildError
from modelbuild_formats import decode_text
from modelbuild_torch.errors import damaged

CONFIG = "config.json"
#: A folder often has several copies of its weights. The first of these that is there is read.
_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_MOST_JSON_BYTES = 16 * 2**20
_TOKENS, _FRAMES = 128, 200
#: A second of sound.
SOUND_LENGTH = 16_000
#: What speech models call the number of features in a frame.
_FEATURE_KEYS = ("feature_projection_input_dim", "input_feat_per_channel", "num_mel_bins")


def is_hub_folder(folder: Path) -> bool:
    return (folder / CONFIG).is_file() and any((folder / name).is_file() for name in _WEIGHTS)


def read_config(folder: Path) -> dict[str, Any]:
    return _read_json(folder / CONFIG)


def weight_files(folder: Path) -> list[str]:
    """One copy of the weights: a file, or an index and then its shards."""
    name = next((name for name in _WEIGHTS if (folder / name).is_file()), None)
    if name is None:
        hint = "download its `model.safetensors` too"
        raise BuildError(
            f"{folder} has no PyTorch weights", hint=hint, code="missing_variables", key="source"
        )
    if not name.endswith(".json"):
        return [name]
    places = _read_json(folder / name).get("weight_map")
    if not (places and isinstance(places, dict)):
        raise damaged(folder / name, "it lists no weights")
    shards = sorted(set(map(str, places.values())))
    for shard in shards:
        if Path(shard).name != shard or not (folder / shard).is_file():
            raise damaged(folder / name, f"it names `{shard}`, which is not a file of its folder")
    return [name, *shards]


def usual_inputs(config: Mapping[str, Any]) -> dict[str, list[int]]:
    """The shapes that a model of this kind takes, or none if its kind is not known."""

    def part(name: str) -> Mapping[str, Any]:
        found = config.get(f"{name}_config")
        return found if isinstance(found, dict) else {}

    if "num_mel_bins" in config and "max_source_positions" in config:
        return {"input_features": [1, config["num_mel_bins"], 2 * config["max_source_positions"]]}
    if "num_mel_bins" in config and "max_length" in config:
        return {"input_values": [1, config["max_length"], config["num_mel_bins"]]}
    if features := next(filter(None, map({**config, **part("encoder")}.get, _FEATURE_KEYS)), None):
        return {"input_features": [1, _FRAMES, features]}
    if ("conv_kernel" in config and "conv_stride" in config) or config.get("model_type") == "moonshine":
        return {"input_values": [1, SOUND_LENGTH]}
    if "num_channels" in config and not {"vocab_size", "max_position_embeddings"} <= config.keys():
        size, frames = config.get("image_size", 224), [config["num_frames"]] if "num_frames" in config else []
        image = [config["num_channels"], *(size if isinstance(size, list) else [size] * 2)]
        return {"pixel_values": [1, *frames, *image]}
    if "vocab_size" in config:
        length = min(_TOKENS, config.get("max_position_embeddings") or config.get("n_positions") or _TOKENS)
        names = ["input_ids", "attention_mask", *["token_type_ids"] * (config.get("type_vocab_size", 0) > 1)]
        return {name: [1, length] for name in names}
    if part("text") and part("vision"):
        return usual_inputs(part("text")) | usual_inputs(part("vision"))
    if size := config.get("pretrained_cfg", {}).get("input_size"):
        return {"pixel_values": [1, *size]}
    return {}


def _read_json(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = json.loads(decode_text(file.read(_MOST_JSON_BYTES)))
    except (ValueError, RecursionError) as error:
        raise damaged(path, error) from error
    if not isinstance(content, dict):
        raise damaged(path, "it is not a JSON object")
    return content
