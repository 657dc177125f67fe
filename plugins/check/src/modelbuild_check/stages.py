"""The stages of a check."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING

from modelbuild import Context, Stage
from modelbuild_check.settings import Check
from modelbuild_check.sizes import bytes_on_disk
from modelbuild_data import SampleSource

if TYPE_CHECKING:
    from modelbuild_formats import Interface


@dataclass(frozen=True)
class NumPyStage(Stage):
    """A stage that streams tensors, and so needs little memory however large its inputs are."""

    tools = ("numpy",)
    preload = ("numpy", "numpy.random")

    def memory(self, input_bytes: int) -> int:
        return min(input_bytes, 256 * 2**20)


@dataclass(frozen=True)
class Samples(NumPyStage):
    """Choose the calls on which source and artifact are compared."""

    name = "check.samples"
    produces = "samples"

    source: SampleSource | None = None

    def run(self, context: Context) -> None:
        from modelbuild_check.samples import write_check_samples
        from modelbuild_formats import Interface

        interface = Interface.read(context.inputs["interface"])
        calibration = context.inputs.get("calibration")
        write_check_samples(self.source, calibration, interface, context.output, context.inputs)


@dataclass(frozen=True)
class Split(NumPyStage):
    """Keep the samples that a search tunes on apart from those that give the verdict."""

    name = "check.split"
    produces = "samples.split"
    writes = ("tuning", "verdict")

    def run(self, context: Context) -> None:
        from modelbuild_check.samples.split import split

        tuning, verdict = (context.output / name for name in self.writes)
        split(context.inputs["samples"], context.inputs.get("calibration"), tuning, verdict)


@dataclass(frozen=True)
class Describe(NumPyStage):
    """Report the inputs, outputs and size of an artifact whose check is off."""

    name = "check.describe"

    #: A pattern for the entries of the artifact's folder that count towards its size, unless the
    #: interface lists them in `details.shipped`.
    shipped: str

    def run(self, context: Context) -> None:
        self._describe(context)
        context.record("check", {"status": "off"})

    def _describe(self, context: Context) -> tuple[Interface, int]:
        interface = artifact_interface(context)
        shipped = [context.input / name for name in interface.details.get("shipped", ())]
        size = sum(map(bytes_on_disk, shipped or context.input.glob(self.shipped)))
        if interface.signatures:
            default = dataclasses.asdict(interface.signature())
            context.record("inputs", default["inputs"])
            context.record("outputs", default["outputs"])
            context.record("signatures", interface.to_json()["signatures"])
        context.record("size", size)
        return interface, size


@dataclass(frozen=True)
class Compare(Describe):
    """Compare the artifact's results with the source's, and hold them to the target's limits."""

    name = "check.compare"

    limits: Check
    #: Why there are no results, if planning knew.
    unchecked: str | None = None

    def run(self, context: Context) -> None:
        from modelbuild_check.conclusion import conclude

        interface, size = self._describe(context)
        conclude(context, self.limits, interface, size, self.unchecked)


def artifact_interface(context: Context) -> Interface:
    """The artifact's own interface, or else the source's, or else an empty one."""
    from modelbuild_formats import Interface

    own = context.input / "interface.json"
    path = own if own.exists() else context.inputs.get("interface")
    return Interface.read(path) if path else Interface(signatures=())
