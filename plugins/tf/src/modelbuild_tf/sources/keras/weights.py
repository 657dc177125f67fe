"""`source.weights`: the weights that were saved apart from an architecture."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import h5py

from modelbuild import BuildError
from modelbuild_tf.diagnosis import damaged, refuse_placeholder
from modelbuild_tf.errors import cause
from modelbuild_tf.sources.keras.file import container_of


def missing(architecture: Path) -> BuildError:
    return BuildError(
        f"{architecture} holds a Keras architecture, but no weights",
        hint="name the file that `save_weights` wrote: `source: {path: ..., weights: weights.h5}`",
        code="missing_variables",
        key="source",
    )


def load(model: Any, path: Path, scratch: Path) -> None:
    named = _checkpoint(path) if path.is_dir() else _named_for_keras(path, scratch)
    try:
        if status := model.load_weights(str(named)):
            status.expect_partial().assert_existing_objects_matched()
    except Exception as error:
        raise _refusal(f"{path} does not hold the weights of this architecture: {cause(error)}") from error


def _checkpoint(folder: Path) -> Path:
    indices = list(folder.glob("*.index"))
    if len(indices) != 1:
        raise _refusal(f"{folder} holds {len(indices)} TensorFlow checkpoints, not one")
    return indices[0].with_suffix("")


def _named_for_keras(path: Path, scratch: Path) -> Path:
    """Keras tells its three layouts apart by the file's name, which users do not keep to."""
    refuse_placeholder(path)
    container, suffix = container_of(path), ".keras"
    if container == "json":
        raise _refusal(f"{path} is neither an HDF5 file nor a `.keras` file")
    if container == "hdf5":
        try:
            with h5py.File(path, "r") as file:
                is_legacy = "model_weights" in file or any(
                    key.startswith("layer_names") for key in file.attrs
                )
        except OSError as error:
            raise damaged(path, cause(error)) from error
        suffix = ".h5" if is_legacy else ".weights.h5"
    (named := scratch / f"given{suffix}").symlink_to(path.absolute())
    return named


def _refusal(problem: str) -> BuildError:
    hint = "name the file that this model's `save_weights` wrote or, for a checkpoint, its folder"
    return BuildError(problem, hint=hint, code="wrong_weights", key="source.weights")
