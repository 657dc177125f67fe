"""The verdict on a quantized target, in which quantization excuses only what the quantizer did."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from modelbuild import BuildError
from modelbuild_check.settings import Check
from modelbuild_check.verdict import Failure, Judgement, judge
from modelbuild_formats import CallsHeader, Interface, read_calls


def with_other_runs(
    final: Judgement, limits: Check, interface: Interface, inputs: Mapping[str, Path]
) -> Judgement:
    """Hold the stages before the quantizer, and those after it, to the rule for a float model."""

    def judged(run: str, reference: str, interface: Interface) -> Judgement | None:
        if run not in inputs or any(CallsHeader.read(inputs[name]).unchecked for name in (run, reference)):
            return None
        return judge(
            Check(max_error=limits.max_error),
            inputs["samples"],
            inputs[reference],
            read_calls(inputs[run]),
            interface=interface,
            size=None,
            errors=CallsHeader.read(inputs[run]).errors,
        )

    faults: list[Failure] = []
    unquantized = Interface.read(inputs.get("unquantized_interface", inputs["samples"]))
    if before := judged("unquantized", "reference", unquantized):
        faults += _marked(before, "before quantization, ", "the source's")
        error = None if before.unchecked else before.error
        final = replace(final, probes=before.probes, conversion_error=error)
    # If the quantizer's own output cannot run the samples, a later stage mended it.
    with suppress(BuildError):
        if after := judged("later", "quantized", replace(interface, quantization=None)):
            faults += _marked(after, "after quantization, ", "the quantized model's")
    # These come first, since they explain whatever else fails.
    return replace(final, faults=[*faults, *final.faults])


def _marked(judgement: Judgement, place: str, reference: str) -> Iterator[Failure]:
    for failure in judgement.failures:
        message = place + failure.message.replace("the source's", reference)
        yield replace(failure, message=message, beside_quantizer=True)
