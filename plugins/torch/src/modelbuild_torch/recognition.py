"""Telling kinds of PyTorch source apart by their listings and first bytes, without PyTorch."""

from __future__ import annotations

import re
import zipfile
from pathlib import Path

from modelbuild_torch.errors import HOW_TO_EXPORT, could_run_code
from modelbuild_torch.hub_folder import is_hub_folder
from modelbuild_torch.options import CODE, HUB, PT2, WEIGHTS

SAFETENSORS = re.compile(rb'.{4}\x00{4}\s*\{\s*"', re.DOTALL)
# What `torch.save` wrote before it wrote archives: a pickled magic number.
_OLD_SAVE = re.compile(
    rb"\x80[\x02-\x05](\x95.{8})?\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19", re.DOTALL
)
# A pickled module has this attribute, and a state dict has no such key.
_MODULE_MARK = b"_backward_hooks"
_PICKLE_BYTES = 1 << 16
_FROM_TORCHSCRIPT = f"""start from the `nn.Module` that it was made of; {HOW_TO_EXPORT}"""


def recognise(path: Path) -> str | None:
    """Raises `BuildError` for a PyTorch file that only running its code could read."""
    if path.is_dir():
        return HUB if is_hub_folder(path) else None
    with path.open("rb") as file:
        start = file.read(_PICKLE_BYTES)
    if SAFETENSORS.match(start):
        return WEIGHTS
    if _OLD_SAVE.match(start):
        return _pickled(path, start)
    if path.suffix == ".py" and re.search(rb"(?m)^\s*(import|from) (torch|timm|transformers)", start):
        return CODE
    if start.startswith(b"PK\x03\x04"):
        try:
            with zipfile.ZipFile(path) as archive:
                return _archived(path, archive)
        except zipfile.BadZipFile:
            return None
    return None


def _archived(path: Path, archive: zipfile.ZipFile) -> str | None:
    names = {name.partition("/")[2] or name: name for name in archive.namelist()}
    if names.keys() & {"archive_format", "serialized_exported_program.json"}:
        return PT2
    if "data.pkl" not in names:
        return None
    if "constants.pkl" in names:
        raise could_run_code(path, "is TorchScript", _FROM_TORCHSCRIPT)
    with archive.open(names["data.pkl"]) as pickle:
        return _pickled(path, pickle.read(_PICKLE_BYTES))


def _pickled(path: Path, start: bytes) -> str:
    if _MODULE_MARK in start:
        raise could_run_code(path, "is a whole model in a pickle")
    return WEIGHTS
