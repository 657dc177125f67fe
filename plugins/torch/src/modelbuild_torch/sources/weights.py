"""Weights from safetensors or a state dict, read without unpickling anything but tensors."""

from __future__ import annotations

import pickle
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import IO, Any

import torch

from modelbuild import BuildError
from modelbuild_formats import listed, shape_text
from modelbuild_torch.errors import could_run_code, damaged
from modelbuild_torch.recognition import SAFETENSORS, recognise

#: Where training scripts keep the weights in a checkpoint.
_CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model", "net")
_SAVE_WEIGHTS = "where you trust it, save the weights alone: `torch.save(model.state_dict(), 'weights.pt')`"

Weights = Mapping[str, torch.Tensor]


def read_weights(path: Path) -> Weights:
    recognise(path)  # This refuses TorchScript and whole models, which planning may not have seen.
    with path.open("rb") as file:
        start = file.read(64)
        file.seek(0)
        if start.startswith(b"version https://git-lfs"):
            raise BuildError(
                f"{path} is a Git LFS pointer", hint="run `git lfs pull`", code="lfs_pointer", key="source"
            )
        try:
            if SAFETENSORS.match(start):
                from safetensors.torch import load_file

                return dict(load_file(path))
            saved = unpickle_tensors(file, path)
        except (BuildError, MemoryError):
            raise
        except Exception as error:
            raise damaged(path, error) from error
    return _in_checkpoint(saved, path)


def unpickle_tensors(file: IO[bytes], shown_as: Path | str) -> Any:
    try:
        return torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        named = re.search(r"GLOBAL ([\w.]+)", str(error))
        what = f"`{named[1]}`" if named else "more than tensors"
        raise could_run_code(shown_as, f"holds {what} in a pickle", _SAVE_WEIGHTS) from None


def load_weights(module: torch.nn.Module, weights: Weights) -> None:
    """Every weight must find its place, and every place its weight."""
    own = module.state_dict()
    weights = _without_prefix(weights, own.keys())
    # Of weights that are tied, safetensors keeps one name.
    filled = {own[name].data_ptr() for name in weights.keys() & own.keys()}
    missing = [
        name
        for name, tensor in own.items()
        if name not in weights
        and tensor.data_ptr() not in filled
        and not name.endswith("num_batches_tracked")
    ]
    spare = [name for name in weights if name not in own]
    faults = [f"it lacks {listed(missing, 4)}"] * bool(missing)
    faults += [f"the module has no {listed(spare, 4)}"] * bool(spare)
    faults += [
        f"`{name}` is {shape_text(tensor.shape)}, and the module's is {shape_text(own[name].shape)}"
        for name, tensor in weights.items()
        if name in own and not torch.nn.parameter.is_lazy(own[name]) and tensor.shape != own[name].shape
    ][:2]
    if faults:
        raise BuildError(
            f"the file's weights do not fit the module: {'; '.join(faults)}",
            hint="build the module with the arguments that it was trained with",
            code="missing_variables",
            key="source.module",
        )
    module.load_state_dict(weights, strict=False)


def _in_checkpoint(saved: Any, path: Path) -> Weights:
    if _are_weights(saved):
        return dict(saved)
    parts = (
        {key: part for key, part in saved.items() if _are_weights(part)} if isinstance(saved, Mapping) else {}
    )
    for key in (*_CHECKPOINT_KEYS, *(parts if len(parts) == 1 else ())):
        if key in parts:
            return dict(parts[key])
    found = f"several sets of weights: {listed(parts)}" if parts else "no state dict"
    raise BuildError(f"{path} holds {found}", hint=_SAVE_WEIGHTS, code="unsupported_format", key="source")


def _are_weights(value: Any) -> bool:
    return (
        isinstance(value, Mapping)
        and bool(value)
        and all(isinstance(name, str) and isinstance(tensor, torch.Tensor) for name, tensor in value.items())
    )


def _without_prefix(weights: Weights, wanted: Collection[str]) -> Weights:
    """DataParallel, `torch.compile` and Lightning each put a name before all of the model's."""
    shorter = weights
    while not any(name in wanted for name in shorter):
        if len({name.partition(".")[0] for name in shorter}) != 1 or not all("." in name for name in shorter):
            return weights
        shorter = {name.partition(".")[2]: tensor for name, tensor in shorter.items()}
    return shorter
