"""One pass over the samples and both runs' results."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from modelbuild_check.precision import is_quantized, precision_of
from modelbuild_check.samples.folder import Arrays, Batch, SamplesHeader, read_batches
from modelbuild_check.samples.tensors import fits
from modelbuild_check.verdict.accuracy import Metric, TopOne
from modelbuild_check.verdict.difference import Difference
from modelbuild_check.verdict.domain import Domain
from modelbuild_check.verdict.failure import Failure
from modelbuild_check.verdict.probing import Answer, Probing
from modelbuild_check.verdict.ranking import in_source_order
from modelbuild_check.verdict.rounding import beyond_rounding
from modelbuild_check.verdict.selections import Selections
from modelbuild_check.wording import inputs_text
from modelbuild_formats import Call, CallsHeader, Interface, counted, gist, listed, read_calls, shape_text


class Comparison:
    """The differences of every output, and what kept outputs from being compared."""

    def __init__(
        self, samples: Path, reference: Path, artifact: Interface, *, max_error: float | None
    ) -> None:
        """A `max_error` needs every output to have the source's shape."""
        self._samples = samples
        self._reference = reference
        self._artifact = artifact
        self.source = source = Interface.read(samples)
        self._made_up = SamplesHeader.read(samples).made_up
        self._max_error = max_error
        self.domain = Domain.of(samples, reference)
        computed = precision_of(source.precision, artifact.precision)
        self.differences = {
            (signature.name, output.name): Difference(
                signature.name,
                output.name,
                f"output `{output.name}`" + (f" of `{signature.name}`" if source.signatures[1:] else ""),
                precision_of(computed.name, output.dtype),
                quantized=is_quantized(artifact),
                noise_scale=computed.nudge / precision_of(source.precision).nudge,
            )
            for signature in source.signatures
            for output in signature.outputs
        }
        # Probes may leave the range that a quantized or 16-bit artifact of a 32-bit source can hold.
        self._takes_probes = not is_quantized(artifact) and (
            not computed.is_narrow or computed.name == source.precision
        )
        #: How many calls of probes were judged, and the first that failed for each signature.
        self.probes = 0
        self.probe_faults: dict[str, Failure] = {}
        #: The first fault of each signature's calls, and of each of its outputs.
        self.mismatches: dict[tuple[str, str | None], Failure] = {}
        self.warnings: list[str] = []
        #: The samples compared, by origin.
        self.origins: Counter[str] = Counter()
        # Rounding moves items across a threshold, so a quantized artifact may select a few more or fewer.
        self._selecting = (
            self.domain.selections.outputs if is_quantized(artifact) and max_error is None else set()
        )
        self._selections = Selections()
        self._other_lengths: Counter[tuple[str, str]] = Counter()

    def run(self, results: Iterable[Call], errors: Mapping[str, str], scorer: Metric | TopOne) -> None:
        for (_, about), answers in itertools.groupby(self._answers(results, errors), _probe_of):
            if about is None:
                self._ordinary(answers, scorer)
            elif self._takes_probes:
                self._probe(list(answers))
        self._judge_lengths()

    def _answers(self, results: Iterable[Call], errors: Mapping[str, str]) -> Iterator[Answer]:
        refused = CallsHeader.read(self._reference).errors
        calls = zip(read_batches(self._samples), read_calls(self._reference), results, strict=True)
        for index, (batch, expected, actual) in enumerate(calls):
            is_outside = index in self.domain.outside or str(index) in refused
            tensors = actual.tensors
            # A quantized artifact's order is part of what it may have lost.
            if not is_quantized(self._artifact):
                ordered = self.source.landmarks_of(batch.call.signature).ordered
                tensors = in_source_order(expected.tensors, tensors, ordered)
            yield Answer(batch, None if is_outside else expected.tensors, tensors, errors.get(str(index)))

    def _ordinary(self, answers: Iterable[Answer], scorer: Metric | TopOne) -> None:
        unmoved = read_calls(self._reference)
        for answer in answers:
            batch, expected = answer.batch, answer.expected
            if batch.origin == "nudge":
                self._nudge(next(unmoved), expected or {})
            elif expected is None or (batch.origin == "pair" and not self._takes(batch.call)):
                continue
            elif answer.error is not None:
                self._failed(batch, answer.error)
            elif self._compare(batch, expected, answer.actual) and not batch.is_variant:
                self.origins[batch.origin] += batch.samples
                self._selections.add(batch.call, Call(batch.call.signature, answer.actual))
                scorer.add(batch, expected, answer.actual)

    def _probe(self, answers: list[Answer]) -> None:
        signature = answers[0].batch.call.signature
        outputs = {each.name: each for each in self.differences.values() if each.signature == signature}
        # A model that differs on ordinary calls has failed, or else was changed on purpose.
        is_changed = any(beyond_rounding(each) for each in outputs.values() if each.compared)
        if is_changed or signature in self.probe_faults or not self._takes(answers[0].batch.call):
            return
        # Calls that were skipped give no outputs.
        answered = any(answer.actual or answer.error is not None for answer in answers)
        probing = Probing(outputs, stateful=bool(self.source.state), max_error=self._max_error)
        if answered and (fault := probing.fault(answers)):
            self.probe_faults[signature] = fault
        self.probes += probing.calls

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

    def _compare(self, batch: Batch, expected: Arrays, actual: Arrays) -> bool:
        """Add one call, and say whether all its outputs could be compared."""
        signature, comparable = batch.call.signature, True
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
                difference.samples += 0 if batch.is_variant else batch.samples
                difference.is_real |= batch.is_given and not self._made_up
                continue
            self.mismatches.setdefault(
                (signature, name), Failure("mismatch", f"{difference.title} {problem}")
            )
            comparable = False
        return comparable

    def _nudge(self, original: Call, moved: Arrays) -> None:
        for name in original.tensors.keys() & moved.keys():
            if difference := self.differences.get((original.signature, name)):
                difference.add_nudge(original.tensors[name], moved[name])


def _probe_of(answer: Answer) -> tuple[str | None, str | None]:
    """Equal for the calls of one probe, and for all the ordinary calls."""
    batch = answer.batch
    return batch.about and batch.call.signature, batch.about
