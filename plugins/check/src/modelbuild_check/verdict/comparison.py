"""One pass over the samples and both runs' results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from modelbuild_check.precision import precision_of
from modelbuild_check.samples.folder import Arrays, Batch, read_batches
from modelbuild_check.samples.tensors import fits
from modelbuild_check.verdict.accuracy import Metric, TopOne
from modelbuild_check.verdict.difference import Difference
from modelbuild_check.verdict.domain import Domain
from modelbuild_check.verdict.failure import Failure
from modelbuild_check.verdict.selections import Selections
from modelbuild_check.wording import inputs_text
from modelbuild_formats import Call, Interface, counted, gist, listed, read_calls, shape_text


class Comparison:
    """The differences of every output, and what kept outputs from being compared."""

    def __init__(self, samples: Path, reference: Path, artifact: Interface, *, bounded: bool) -> None:
        """With `bounded`, a limit on the error needs every output to have the source's shape."""
        self._samples = samples
        self._reference = reference
        self._artifact = artifact
        source = Interface.read(samples)
        self.domain = Domain.of(samples, reference)
        self.differences = {
            (signature.name, output.name): Difference(
                signature.name,
                output.name,
                f"output `{output.name}`" + (f" of `{signature.name}`" if source.signatures[1:] else ""),
                precision_of(source.precision, output.dtype),
                quantized=is_quantized(artifact),
            )
            for signature in source.signatures
            for output in signature.outputs
        }
        #: The first fault of each signature's calls, and of each of its outputs.
        self.mismatches: dict[tuple[str, str | None], Failure] = {}
        self.warnings: list[str] = []
        #: The samples compared, by origin.
        self.origins: Counter[str] = Counter()
        # Rounding moves items across a threshold, so a quantized artifact may select a few more or fewer.
        self._selecting = self.domain.selections.outputs if is_quantized(artifact) and not bounded else set()
        self._selections = Selections()
        self._other_lengths: Counter[tuple[str, str]] = Counter()

    def run(self, results: Iterable[Call], errors: Mapping[str, str], scorer: Metric | TopOne) -> None:
        unprobed = read_calls(self._reference)
        calls = zip(read_batches(self._samples), read_calls(self._reference), results, strict=True)
        for index, (batch, expected, actual) in enumerate(calls):
            if batch.origin == "probe":
                self._probe(next(unprobed), expected)
            elif index in self.domain.outside or (batch.origin == "pair" and not self._takes(batch.call)):
                continue
            elif (error := errors.get(str(index))) is not None:
                self._failed(batch, error)
            elif (
                self._compare(batch.call.signature, expected.tensors, actual.tensors) and not batch.is_variant
            ):
                self.origins[batch.origin] += batch.samples
                self._selections.add(batch.call, actual)
                scorer.add(batch, expected.tensors, actual.tensors)
        self._judge_lengths()

    def _judge_lengths(self) -> None:
        for key, count in self._other_lengths.items():
            calls = counted(count, "call")
            problem = f"{self.differences[key].title} has another length than the source's in {calls}"
            if key in self._selections.outputs:
                self.warnings.append(f"{problem}, which its error leaves out")
            else:
                self.mismatches.setdefault(key, Failure("mismatch", f"{problem}: its own never varies"))

    def _takes(self, call: Call) -> bool:
        signatures = (
            signature for signature in self._artifact.signatures if signature.name == call.signature
        )
        shapes = {tensor.name: tensor.shape for signature in signatures for tensor in signature.inputs}
        return all(fits(tensor.shape, shapes.get(name)) for name, tensor in call.tensors.items())

    def _failed(self, batch: Batch, error: str) -> None:
        message = f"the artifact fails on {inputs_text(batch.call)}, which the source runs: {gist(error)}"
        if batch.origin == "pair":  # It still serves one sample at a time, which is how most are used.
            self.warnings.append(message)
        else:
            self.mismatches.setdefault((batch.call.signature, None), Failure("mismatch", message))

    def _compare(self, signature: str, expected: Arrays, actual: Arrays) -> bool:
        """Add one call, and say whether all its outputs could be compared."""
        comparable = True
        for name, tensor in expected.items():
            if (difference := self.differences.get((signature, name))) is None:
                continue
            if name not in actual:
                problem = f"is missing from the artifact, which gives {listed(actual) or 'nothing'}"
            elif actual[name].shape != tensor.shape:
                if (signature, name) in self._selecting and actual[name].ndim == tensor.ndim:
                    self._other_lengths[signature, name] += 1
                    continue
                problem = f"has shape {shape_text(actual[name].shape)}, not {shape_text(tensor.shape)}"
            elif (actual[name].dtype.kind == "S") != (tensor.dtype.kind == "S"):
                problem = "holds strings on one side and numbers on the other"
            else:
                difference.add(tensor, actual[name])
                continue
            self.mismatches.setdefault(
                (signature, name), Failure("mismatch", f"{difference.title} {problem}")
            )
            comparable = False
        return comparable

    def _probe(self, original: Call, probe: Call) -> None:
        for name in original.tensors.keys() & probe.tensors.keys():
            if difference := self.differences.get((probe.signature, name)):
                difference.add_probe(original.tensors[name], probe.tensors[name])


def is_quantized(interface: Interface) -> bool:
    return interface.quantization not in (None, "none")
