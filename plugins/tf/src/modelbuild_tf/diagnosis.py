"""What a file is, when it is not the model that its user takes it for."""

from __future__ import annotations

import itertools
import re
from pathlib import Path

from modelbuild import BuildError
from modelbuild_formats import listed
from modelbuild_tf.recognition import LENGTH, SAVED_MODEL_FILES, ZIP_MAGIC, archive_names, head, recognise

_EXPORT = "export the whole model, with `model.save('model.keras')` or `tf.saved_model.save`"
_UNPACK = "unpack it, and name the model inside"
_CHECKPOINT = (
    "is part of a checkpoint, which has weights but no architecture to run",
    _EXPORT,
    "weights_only",
)
_TF1_CHECKPOINT = (
    "is from a TensorFlow 1 training checkpoint, which does not say what the model's inputs and outputs are",
    "restore it with `tf.compat.v1.train.import_meta_graph`, and freeze it or write a SavedModel",
    "unsupported_format",
)
_ONE_FILE = ("is only one file of a SavedModel", "name the folder that holds it", "wrong_folder")
_PICKLE = (
    "is a pickle, which is never loaded because it can run code",
    "save the model in its framework's own format, such as `.keras` or `.pt2`",
    "unsupported_format",
)
#: By a pattern for the first bytes: what the file is, the fix, and the error's code.
_KINDS: dict[bytes, tuple[str, str, str]] = {
    rb"\Z": ("is empty", "copy or download it again", "truncated_source"),
    rb"version https://git-lfs": (
        "is a Git LFS pointer, not the file that it stands for",
        "run `git lfs install` and `git lfs pull`",
        "lfs_pointer",
    ),
    rb"(?i)\s*<(!doctype html|html)": (
        "is a web page, not a model",
        "download the raw file that the page links to",
        "unsupported_format",
    ),
    rb"\x08\x01\x12%b[\x0a\x12]|saved_model_schema_version" % LENGTH: _ONE_FILE,
    rb"\x80[\x02-\x05]": _PICKLE,
    rb"\x0a%b(\x0a\x00)?\x12%b\x0a|model_checkpoint_path" % (LENGTH, LENGTH): _CHECKPOINT,
    rb'\s*\{\s*"(format|modelTopology)"': (
        "is a TensorFlow.js model, which no importer reads",
        "name the Keras file or SavedModel that it came from",
        "unsupported_format",
    ),
    rb"\x1f\x8b": ("is a compressed archive", _UNPACK, "unsupported_format"),
}


def diagnose(path: Path) -> BuildError | None:
    """The fault of a source that is none of this plugin's formats, if it is a well-known one."""
    if path.is_dir():
        return _diagnose_folder(path)
    start = head(path, 64)
    if start.startswith(ZIP_MAGIC):
        return _fault(path, *_archive_kind(archive_names(path)))
    for pattern, kind in _KINDS.items():
        if re.match(pattern, start, re.DOTALL):
            return _fault(
                path, *(_TF1_CHECKPOINT if kind is _CHECKPOINT and path.suffix == ".meta" else kind)
            )
    if path.name in (*SAVED_MODEL_FILES, "keras_metadata.pb", "fingerprint.pb"):
        return _fault(path, *_ONE_FILE)
    return _fault(path, *_CHECKPOINT) if re.search(r"\.(index|data-\d+-of-\d+)$", path.name) else None


def refuse_placeholder(path: Path, may_be_empty: bool = False) -> None:
    """Fail on a part of a model that is an LFS pointer, or empty."""
    start = head(path, 64)
    if start.startswith(b"version https://git-lfs") or not (start or may_be_empty):
        raise diagnose(path) or damaged(path, "it has no content")


def damaged(path: Path | str, reason: str) -> BuildError:
    return _fault(path, f"is truncated or damaged: {reason}", "copy or download it again", "truncated_source")


def _archive_kind(names: list[str] | None) -> tuple[str, str, str]:
    if names is None:
        return "is a truncated or damaged archive", "copy or download it again", "truncated_source"
    if all(name.endswith(".npy") for name in names):
        return "holds NumPy arrays, with no architecture", _EXPORT, "weights_only"
    return "is a zip archive, not a model", _UNPACK, "unsupported_format"


def _diagnose_folder(path: Path) -> BuildError | None:
    if any((path.parent / name).is_file() for name in SAVED_MODEL_FILES):
        return _fault(path, "is a part of a SavedModel", "name the folder above it", "wrong_folder")
    # Estimators export to `export/Servo/<time>`.
    deeper = (file.parent for depth in (2, 3, 4) for file in path.glob("[!.]*/" * depth + "saved_model.pb*"))
    entries = [*sorted(path.glob("[!.]*"))[:200], *sorted(itertools.islice(deeper, 20))]
    if models := [
        entry.relative_to(path).as_posix() for entry in entries if entry.exists() and recognise(entry)
    ]:
        hint = f"name the model inside it: {listed(f'{path.name}/{model}' for model in models)}"
        return _fault(
            path, "is a folder that holds a model, but is not a SavedModel itself", hint, "wrong_folder"
        )
    if (path / "variables").is_dir():
        return _fault(
            path, "has `variables/` but no saved_model.pb", "copy the whole folder", "truncated_source"
        )
    if any(entry.suffix == ".meta" for entry in entries):
        return _fault(path, *_TF1_CHECKPOINT)
    if any(entry.suffix == ".index" for entry in entries):
        return _fault(
            path, "is a checkpoint, which has weights but no architecture to run", _EXPORT, "weights_only"
        )
    return None if entries else _fault(path, "is an empty folder", "name a model", "truncated_source")


def _fault(path: Path | str, problem: str, hint: str, code: str) -> BuildError:
    return BuildError(f"{path} {problem}", hint=hint, code=code, key="source")
