"""The stages that turn files into samples. Targets that differ only in later stages share them."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping
from dataclasses import dataclass

from modelbuild import BuildError, Context, Stage
from modelbuild_data import labels
from modelbuild_data.decoding import Summary, decode
from modelbuild_data.folders import list_file, list_folder
from modelbuild_data.preprocessing import Preprocessing
from modelbuild_data.reader import Reader, ReadRequest
from modelbuild_data.readers import ImageReader
from modelbuild_formats import Interface, Signature, Tensor, gist


@dataclass(frozen=True)
class Ports(Stage):
    """Keep of an interface only what shapes the samples, so that variants of a model share their decoding."""

    name = "data.ports"
    produces = "data.ports"
    writes = ("interface.json",)

    signature: str | None = None

    def run(self, context: Context) -> None:
        chosen = Interface.read(context.inputs["interface"]).signature(self.signature)
        inputs, outputs = (tuple(map(_any_batch, ports)) for ports in (chosen.inputs, chosen.outputs))
        Interface((Signature(chosen.name, inputs, outputs),)).write(context.output)


@dataclass(frozen=True)
class Decode(Stage):
    """Read a file or folder, one sample at a time, in the size and layout of the model's inputs."""

    name = "data.decode"
    produces = "data.decoded"
    writes = ("summary.json",)
    preload = ("numpy",)

    #: The target key that names the data, for messages.
    key: str
    suffix: str
    readers: tuple[Reader, ...]
    #: Without `mean` and `std`. None if the target has no `preprocessing`.
    preprocessing: Preprocessing | None
    label_column: str | int | None
    columns: tuple[str | int, ...]
    label_column_is_optional: bool

    @property
    def tools(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("numpy", *sorted({tool for reader in self.readers for tool in reader.tools}))

    def memory(self, input_bytes: int) -> int:
        return min(20 * input_bytes, 512 * 2**20)

    def run(self, context: Context) -> None:
        path = context.inputs["data"]
        request = ReadRequest(
            Interface.read(context.inputs["ports"]).signature().inputs,
            self.preprocessing or Preprocessing(),
            self.label_column,
            self.columns,
            self.label_column_is_optional,
        )
        try:
            if path.is_dir():
                listing = list_folder(path, self.readers, lambda text: context.remark(f"{self.key}: {text}"))
            else:
                listing = list_file(path, self.suffix, self.readers)
            decode(listing, request, context, lambda text: context.warn(f"{self.key}: {text}"))
        except BuildError as error:
            place = self.key if str(path) in error.message else f"{self.key} ({path})"
            raise BuildError(
                f"{place}: {error.message}", hint=error.hint, code=error.code, key=self.key
            ) from error
        is_image = isinstance(listing.reader, ImageReader)
        if is_image and self.preprocessing is None and "float" in request.only_input().dtype:
            context.warn(
                f"{self.key}: the model gets pixels from 0 to 255, since the target has no `preprocessing`; "
                "write `preprocessing: {mean: 0, std: 255}` for 0 to 1, or `std: 1` if 0 to 255 is right"
            )


@dataclass(frozen=True)
class Labels(Stage):
    """List the model's classes: those of the input `file`, or else those of the decoded data."""

    name = "data.labels"
    produces = "data.labels"
    writes = ("labels.txt",)

    def run(self, context: Context) -> None:
        found = {
            key: Summary.read(path) for key, path in context.inputs.items() if key not in ("file", "ports")
        }
        _warn_of_differences(found, context)
        if "file" in context.inputs:
            names = labels.parse_labels(context.inputs["file"])
        else:
            outputs = Interface.read(context.inputs["ports"]).signature().outputs
            texts = {name for each in found.values() for name in each.names}
            numbers = {number for each in found.values() for number in each.numbers}
            if texts:
                texts.update(map(labels.number_name, numbers))
                names = labels.sorted_classes(texts, outputs, context.warn)
            else:
                names = labels.sorted_numbers(numbers, outputs)
        labels.write_labels(context.output / "labels.txt", names)


def _warn_of_differences(found: Mapping[str, Summary], context: Context) -> None:
    """Such as two tables with their columns in another order, of which only one can suit the model."""
    for (key, one), (other_key, other) in itertools.combinations(sorted(found.items()), 2):
        for what, value in one.in_common.items():
            if (other_value := other.in_common.get(what, value)) != value:
                context.warn(f"{key} has {what} {gist(value)}, but {other_key} has {gist(other_value)}")


def _any_batch(tensor: Tensor) -> Tensor:
    shape = (None, *tensor.shape[1:]) if tensor.shape and tensor.shape[0] == 1 else tensor.shape
    return dataclasses.replace(tensor, shape=shape, bounds=None)
