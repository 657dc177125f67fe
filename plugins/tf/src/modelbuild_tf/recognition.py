"""Telling kinds of source apart by their first bytes, without TensorFlow."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from modelbuild_formats import decode_text
from modelbuild_tf.options import GRAPH_DEF, KERAS, MLIR, SAVED_MODEL

HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
ZIP_MAGIC = b"PK\x03\x04"
SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
EXAMPLE_PARSERS = "Parse(Single)?(Sequence)?Example"

_HEAD_BYTES = 1 << 16
_CONFIG_BYTES = 1 << 22
#: The length of a protobuf message.
LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
# A node with a name and then an op, perhaps after the graph's versions.
_BINARY_GRAPH = re.compile(
    rb"(\x22.{1,12}?)?\x0a%b\x0a%b[ -~]+\x12[\x01-\x7f]\w" % (LENGTH, LENGTH), re.DOTALL
)
_TEXT_GRAPH = re.compile(r"(?:\s|#[^\n]*\n)*+(node|library|versions)\s*:?\s*[{<\[]")
# What `to_json` gives, perhaps quoted once more by `json.dump`. Early versions ordered the keys at random.
_ARCHITECTURE = re.compile(
    r'\s*"?\{\s*\\?"(?=module|class_name|\w*config|registered_name|keras_version|backend)'
    r'(?=.*"layers|.*"Sequential|.*"registered_name)',
    re.DOTALL,
)
_WEIGHTS_SUFFIXES = (".h5", ".hdf5", ".weights.h5", "_weights.h5", "_weights.hdf5", "-weights.h5")
_TF_OP = re.compile(r'"tf(_saved_model)?\.\w+"\s*\(|\btf_executor\.')


def head(path: Path, size: int = _HEAD_BYTES) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def archive_names(path: Path) -> list[str] | None:
    """What a zip file holds, or None if it is damaged."""
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()
    except zipfile.BadZipFile:
        return None


def is_text_graph(start: bytes) -> bool:
    return bool(_TEXT_GRAPH.match(decode_text(start, "ignore")))


def recognise(path: Path) -> str | None:
    if path.is_dir():
        if any((path / name).is_file() for name in SAVED_MODEL_FILES):
            return SAVED_MODEL
        return KERAS if (path / "config.json").is_file() and (path / "metadata.json").is_file() else None
    start = head(path)
    if start.startswith(ZIP_MAGIC):
        return KERAS if "config.json" in (archive_names(path) or ()) else None
    if start.startswith(HDF5_MAGIC) or _ARCHITECTURE.match(decode_text(start)):
        return KERAS
    if _BINARY_GRAPH.match(start) or is_text_graph(start):
        return GRAPH_DEF
    text = re.sub(r"(?m)^\s*//.*", "", decode_text(start, "ignore"))
    if re.match(r'\s*("?(builtin\.)?module|"?func\b|[#!][\w.]+ =)', text):
        is_other_dialect = re.search(r'hlo\.[a-z_]+["\s(]+[%(d]|"tfl\.', text)
        is_plain = "tf.entry_function" in text or not re.search(r'hlo|= "?(?!arith|func)\w+\.', text)
        return MLIR if _TF_OP.search(text) or (is_plain and not is_other_dialect) else None
    return None


def weights_beside(path: Path) -> Path | None:
    """For `model.json`, the one file beside it with a name such as `model.h5`."""
    if path.is_dir() or head(path, len(HDF5_MAGIC)).startswith((HDF5_MAGIC, ZIP_MAGIC)):
        return None
    found = [file for suffix in _WEIGHTS_SUFFIXES if (file := path.with_name(path.stem + suffix)).is_file()]
    return found[0] if len(found) == 1 else None


def parses_examples(folder: Path) -> bool:
    """A SavedModel lists its ops before its graph."""
    files = (folder / name for name in SAVED_MODEL_FILES)
    return any(
        re.search(EXAMPLE_PARSERS.encode(), head(file, _CONFIG_BYTES)) for file in files if file.is_file()
    )


@dataclass(frozen=True)
class KerasHeader:
    """What a Keras file says of itself before its weights."""

    #: The model's configuration as JSON, or None if it was not found.
    config: bytes | None
    is_keras2: bool

    @classmethod
    def read(cls, path: Path) -> KerasHeader:
        if path.is_dir():
            config, metadata = (head(path / name, _CONFIG_BYTES) for name in ("config.json", "metadata.json"))
        elif head(path, 4) == ZIP_MAGIC:
            config, metadata = _archive_members(path, "config.json", "metadata.json")
        elif head(path, len(HDF5_MAGIC)) != HDF5_MAGIC:
            config = metadata = decode_text(head(path, _CONFIG_BYTES)).replace("\\", "").encode()
        else:
            # HDF5 keeps its string attributes whole, near the start, each followed by binary data.
            found = re.search(rb'\{"class_name"[ -~]*\}(?=[^ -~])', head(path, _CONFIG_BYTES))
            return cls(found[0] if found else None, bool(found and b'"DTypePolicy"' not in found[0]))
        is_whole = 0 < len(config) < _CONFIG_BYTES
        return cls(config if is_whole else None, bool(re.search(rb'"keras_version":\s*"2', metadata)))


def _archive_members(path: Path, *names: str) -> list[bytes]:
    import zipfile
    import zlib

    try:
        with zipfile.ZipFile(path) as archive:
            return [archive.open(name).read(_CONFIG_BYTES) for name in names]
    except (zipfile.BadZipFile, KeyError, zlib.error):
        return [b"" for _ in names]
