"""The acme backend: a pass, an exporter and a runner.

Every build imports this module, so heavy libraries are imported inside the stages that use them.
"""

from __future__ import annotations

import hashlib
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modelbuild import Backend, Context, Exporter, Pass, UsageError, hookimpl, option
from modelbuild_formats import Interface, LoadedModel, ModelRunner
from modelbuild_tf import ENVIRONMENT

modelbuild_api = 1


@dataclass(frozen=True)
class AddChecksums(Pass):
    """List the model's files with their digests, as `sha256sum --check` reads them."""

    name = "acme.add_checksums"
    consumes = "tf.model"

    def run(self, context: Context) -> None:
        context.copy_input()
        with open(context.output / "SHA256SUMS", "w") as sums:
            for name, content in _files(context.input):
                sums.write(f"{hashlib.sha256(content).hexdigest()}  {name}\n")


@dataclass(frozen=True)
class ExportAcme(Exporter):
    """Pack the model into one archive."""

    name = "acme.export"
    consumes, produces = "tf.model", "acme.model"
    writes = ("model.acme", "interface.json")  # `model.<suffix>` is published as `<target>.<suffix>`

    # Fields are the target's `options`: validated, documented and keyed from here.
    compression: int = option(6, "From 0 (fastest) to 9 (smallest).")

    def __post_init__(self) -> None:
        if not 0 <= self.compression <= 9:
            raise UsageError(
                f"`compression` is {self.compression}", hint="give 0 to 9", key="options.compression"
            )

    def run(self, context: Context) -> None:
        with zipfile.ZipFile(context.output / "model.acme", "w") as archive:
            for name, content in _files(context.input):
                # An entry made by hand carries no time, so equal models give equal bytes.
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, self.compression)
        Interface.read(context.input).write(context.output)


@dataclass(frozen=True)
class RunAcme(ModelRunner):
    """Run the archive. This gives the backend its checks, `build run` and `build compare`."""

    name = "acme.run"
    consumes = "acme.model"
    tools = ("tensorflow",)  # their versions join the key
    preload = ("tensorflow",)  # imported once, by a warm worker
    environment = ENVIRONMENT

    def load(self, context: Context) -> LoadedModel:
        shutil.unpack_archive(context.input / "model.acme", "unpacked", "zip")
        return _Loaded(Path("unpacked"))


class _Loaded(LoadedModel):
    def __init__(self, folder: Path) -> None:
        import tensorflow as tf

        self._tf = tf
        self._interface = Interface.read(folder)
        self._folder = folder
        self._model = tf.saved_model.load(folder)

    def call(self, signature: str, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        wanted = self._interface.signature(signature).inputs
        tensors = {each.name: self._tf.constant(inputs[each.name], each.dtype) for each in wanted}
        return {name: value.numpy() for name, value in self._model.signatures[signature](**tensors).items()}

    def reset(self) -> None:
        if self._interface.state:
            self._model = self._tf.saved_model.load(self._folder)


def _files(folder: Path) -> Iterator[tuple[str, bytes]]:
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            yield path.relative_to(folder).as_posix(), path.read_bytes()


@hookimpl
def modelbuild_backends() -> list[Backend]:
    return [Backend("acme", passes=[AddChecksums], exporters=[ExportAcme])]


@hookimpl
def modelbuild_runners() -> list[type[ModelRunner]]:
    return [RunAcme]
