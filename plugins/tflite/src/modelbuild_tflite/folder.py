"""The folder of a `tflite.model`, which stages hand to one another."""

from __future__ import annotations

import shutil
from collections.abc import Iterable
from pathlib import Path

from modelbuild import Context
from modelbuild_formats import Interface
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.flatbuffer import Model
from modelbuild_tflite.flatbuffer.packed import pack, unpack
from modelbuild_tflite.names import MODEL_FILE

#: A second copy of the packed files, since a pass that has its own writer drops them from the model.
_ARCHIVE = "associated_files.zip"


def read_model(folder: Path) -> Model:
    """The model of a `tflite.model` folder, such as `context.input`."""
    model = flatbuffer.load(folder / MODEL_FILE)
    restore_packed_files(model, folder.glob(_ARCHIVE))
    return model


def restore_packed_files(model: Model, earlier: Iterable[Path]) -> None:
    """Add the files of these archives, or of earlier forms of the model, that it lacks. The first wins."""
    for path in earlier:
        for name, content in unpack(path.read_bytes(), "the model").items():
            flatbuffer.packed_files(model).setdefault(name, content)


def write_model(model: Model, context: Context, interface: Interface | None = None) -> None:
    """Make the stage's output a `tflite.model`: its input folder, with this model in place of the old.

    The signatures are read from the model. The rest of the interface is `interface`'s, or else the input's.
    """
    replaced = shutil.ignore_patterns(MODEL_FILE, "interface.json", _ARCHIVE)
    shutil.copytree(context.input, context.output, ignore=replaced, dirs_exist_ok=True)
    write_folder(model, interface or Interface.read(context.input), context.output)


def write_folder(model: Model, interface: Interface, folder: Path) -> None:
    flatbuffer.save(model, folder / MODEL_FILE)
    flatbuffer.describe(model, interface).write(folder)
    if files := flatbuffer.packed_files(model):
        (folder / _ARCHIVE).write_bytes(pack(files))
