"""The stages of a check."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING

from modelbuild import Context, Stage, Verdict
from modelbuild_check.settings import Check
from modelbuild_check.subject import Artifact, Subject
from modelbuild_data import SampleSource

if TYPE_CHECKING:
    from modelbuild_formats import Interface


@dataclass(frozen=True)
class NumPyStage(Stage):
    """A stage that streams tensors, and so needs little memory however large its inputs are."""

    tools = ("numpy",)
    preload = ("numpy", "modelbuild_check.toolkit")

    def memory(self, input_bytes: int) -> int:
        return min(input_bytes, 256 * 2**20)


@dataclass(frozen=True)
class Samples(NumPyStage):
    """Choose the calls on which source and artifact are compared."""

    name = "check.samples"
    produces = "samples"

    source: SampleSource | None = None
    probes: bool = True

    def run(self, context: Context) -> None:
        from modelbuild_check.samples import write_check_samples
        from modelbuild_formats import Interface

        interface = Interface.read(context.inputs["interface"])
        calibration = context.inputs.get("calibration")
        write_check_samples(
            self.source, calibration, interface, context.output, context.inputs, probes=self.probes
        )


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
    produces = "check.verdict"
    writes = ("interface.json",)

    subject: Subject

    def run(self, context: Context) -> None:
        self._describe(context)
        context.set_verdict(Verdict("off"))

    def _describe(self, context: Context) -> Artifact:
        artifact = self.subject.measure(context.input, artifact_interface(context))
        interface = artifact.interface
        dataclasses.replace(interface, details={}).write(context.output)
        if interface.signatures:
            default = dataclasses.asdict(interface.signature())
            context.record("inputs", default["inputs"])
            context.record("outputs", default["outputs"])
            context.record("signatures", interface.to_json()["signatures"])
        if artifact.footprint:
            context.record("size", artifact.footprint.size)
        return artifact


@dataclass(frozen=True)
class Compare(Describe):
    """Compare the artifact's results with the source's, and hold them to the target's limits."""

    name = "check.compare"

    limits: Check
    #: Why there are no results, if planning knew.
    unchecked: str | None = None

    def run(self, context: Context) -> None:
        from modelbuild_check.conclusion import conclude

        conclude(context, self.limits, self._describe(context), self.unchecked)


@dataclass(frozen=True)
class Shipped(Describe):
    """Hold what was made from the checked model to the limits on size, and say which file was checked."""

    name = "check.shipped"

    limits: Check
    #: The stages that ran after the checked model's.
    later: tuple[str, ...]

    def run(self, context: Context) -> None:
        from modelbuild_check.conclusion import conclude_shipped

        conclude_shipped(context, self.limits, self._describe(context), self.later)


def artifact_interface(context: Context) -> Interface:
    """The artifact's own interface, or else the source's, or else an empty one."""
    from modelbuild_formats import Interface

    own = context.input / "interface.json"
    path = own if own.exists() else context.inputs.get("interface")
    return Interface.read(path) if path else Interface(signatures=())
