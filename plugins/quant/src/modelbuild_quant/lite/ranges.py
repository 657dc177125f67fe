"""Calibration: the least and greatest value of every activation, over the user's samples."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import NDArray

from modelbuild import BuildError
from modelbuild_formats import Call, CallWriter, read_calls, read_header, read_versioned, write_versioned
from modelbuild_quant.lite import editing, native
from modelbuild_quant.lite.aliases import without_aliases
from modelbuild_quant.lite.float_model import FloatModel
from modelbuild_quant.lite.runnable import runnable_part
from modelbuild_quant.settings import calibration_missing
from modelbuild_tflite.toolkit import Model, flatbuffer

VERSION = 1
#: By tensor name. A tensor that no sample reached, or that was not finite, has no entry.
Ranges: TypeAlias = dict[str, tuple[float, float]]

_MOST_KEPT_CALLS, _KEPT_BYTES = 8, 2**20
#: The narrowest range that a vanishing result gets, as a share of its operands'.
LEAST_SHARE = 2**-12
_FUSED_LSTMS = ("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")


@dataclass(frozen=True)
class Calibration:
    ranges: Ranges
    #: The first few samples of each signature, to try a variant on.
    calls: Sequence[Call]

    @classmethod
    def measure(cls, source: FloatModel, samples: Path | None) -> Calibration:
        """A range that the model learned in training stands, and samples only fill the gaps."""
        learned = source.learned.ranges if source.learned else {}
        if samples is None:
            if not learned:
                raise calibration_missing()
            return cls(learned, [])

        def calls() -> Iterator[Call]:
            return without_aliases(read_calls(samples), source.aliases)

        header = read_header(samples)
        affordable = _KEPT_BYTES * header["count"] // max((samples / "tensors.bin").stat().st_size, 1)
        kept: dict[str, list[Call]] = {}
        for call in calls():
            if len(kept.setdefault(call.signature, [])) < min(max(affordable, 1), _MOST_KEPT_CALLS):
                kept[call.signature].append(call)
        return cls(
            _measure_ranges(source.model, calls) | learned, [call for each in kept.values() for call in each]
        )

    @classmethod
    def read(cls, folder: Path) -> Calibration:
        stored = read_versioned(folder / "ranges.json", VERSION)["ranges"]
        return cls({name: (low, high) for name, (low, high) in stored.items()}, list(read_calls(folder)))

    def write(self, folder: Path) -> None:
        write_versioned(folder / "ranges.json", VERSION, {"ranges": dict(sorted(self.ranges.items()))})
        with CallWriter(folder) as writer:
            for call in self.calls:
                writer.write(call)


def _measure_ranges(model: Model, calls: Callable[[], Iterable[Call]]) -> Ranges:
    """Run the model on each call, holding one at a time."""
    runnable = runnable_part(model)
    ranges: Ranges = {}
    try:
        profiler = native.RangeProfiler(
            flatbuffer.to_bytes(runnable), has_resources=_has_op(model, ("VAR_HANDLE",))
        )
        for call in calls():
            for name, (low, high) in profiler.run(*_bound(runnable, call), call.reset).items():
                known_low, known_high = ranges.get(name, (low, high))
                ranges[name] = min(low, known_low), max(high, known_high)
        if _lstms_can_be_observed(runnable):
            ranges = _lstm_ranges(runnable, calls()) | ranges
    except (RuntimeError, ValueError) as error:
        cause = str(error).strip().removeprefix("InvokeWithCalibration failed: ")
        cause = cause.replace("failed to get XNNPACK profile information.", "").strip()
        raise BuildError(
            f"the float model failed on a calibration sample: {cause.replace('Node number', '; node')}",
            hint="calibrate with inputs that the model accepts",
            code="calibration_failed",
            key="quantization.calibration",
        ) from error
    ranges = dict.fromkeys(_unused_results(model), (0.0, 0.0)) | ranges
    ranges = {name: bounds for name, bounds in ranges.items() if all(map(math.isfinite, bounds))}
    _widen_vanishing(model, ranges)
    return ranges


def reached_tensors(model: Model, calls: Iterable[Call]) -> Iterator[set[str]]:
    """For each call, the names of the float tensors that it computes."""
    profiler = native.RangeProfiler(flatbuffer.to_bytes(model))
    return (set(profiler.run(*_bound(model, call), reset=False)) for call in calls)


def range_of(model: Model, tensor: Any, ranges: Ranges) -> tuple[float, float] | None:
    """A constant's own range, or an activation's calibrated one."""
    if (values := flatbuffer.constant(model, tensor)) is None:
        return ranges.get(flatbuffer.tensor_name(tensor))
    return float(values.min()), float(values.max())


def with_lstm_intermediates(model: Model) -> Model:
    """The model, or a copy in which each fused LSTM has tensors, named after it, for its gates' ranges."""
    if not _has_op(model, _FUSED_LSTMS):
        return model
    extended = flatbuffer.parse(native.with_lstm_intermediates(flatbuffer.to_bytes(model)))
    for subgraph, op in flatbuffer.operators(extended):
        for number, index in enumerate(flatbuffer.indices(op.intermediates)):
            subgraph.tensors[index].name = subgraph.tensors[op.outputs[0]].name + b"#gate%d" % number
    return extended


def _bound(model: Model, call: Call) -> tuple[int, dict[int, NDArray[Any]]]:
    """A call's subgraph, and its inputs by tensor index."""
    definition = next(each for each in model.signatureDefs if each.signatureKey.decode() == call.signature)
    inputs = {port.tensorIndex: call.tensors[port.name.decode()] for port in definition.inputs}
    return definition.subgraphIndex, inputs


def _unused_results(model: Model) -> Iterator[str]:
    """XNNPACK does not compute the parts of a SPLIT that nothing reads, and any range will do for them."""
    for subgraph in model.subgraphs:
        read = {index for op in subgraph.operators for index in op.inputs}.union(subgraph.outputs)
        for op in subgraph.operators:
            yield from (flatbuffer.tensor_name(subgraph.tensors[i]) for i in op.outputs if i not in read)


def _widen_vanishing(model: Model, ranges: Ranges) -> None:
    """Kernels abort on a scale of zero, and ADD and SUB on one that is far below their inputs'."""

    def magnitude(tensor: Any) -> float:
        return max(map(abs, range_of(model, tensor, ranges) or (0.0,)))

    def widen(tensor: Any, least: float) -> None:
        if (name := flatbuffer.tensor_name(tensor)) in ranges and magnitude(tensor) < least < math.inf:
            ranges[name] = ranges[name][0], least

    for subgraph in model.subgraphs:
        for tensor in flatbuffer.tensors_at(subgraph, subgraph.inputs):
            widen(tensor, 0.0 if magnitude(tensor) else 1.0)
        for op in subgraph.operators:
            adds = flatbuffer.op_name(model, op) in ("ADD", "SUB")
            for tensor in flatbuffer.tensors_at(subgraph, op.outputs):
                if editing.is_float(tensor) and (adds or not magnitude(tensor)):
                    operands = filter(editing.is_float, flatbuffer.tensors_at(subgraph, op.inputs))
                    widen(tensor, LEAST_SHARE * (max(map(magnitude, operands), default=0) or 1.0))


def _has_op(model: Model, names: tuple[str, ...]) -> bool:
    return any(flatbuffer.op_name(model, op) in names for _, op in flatbuffer.operators(model))


def _lstms_can_be_observed(model: Model) -> bool:
    return len(model.subgraphs) == 1 and _has_op(model, _FUSED_LSTMS)


def _lstm_ranges(model: Model, calls: Iterable[Call]) -> Ranges:
    order = model.subgraphs[0].inputs
    positional = (([_bound(model, call)[1][index] for index in order], call.reset) for call in calls)
    content = flatbuffer.to_bytes(with_lstm_intermediates(model))
    (subgraph,) = flatbuffer.parse(native.with_lstm_ranges(content, positional)).subgraphs
    return {
        flatbuffer.tensor_name(tensor): (float(tensor.quantization.min[0]), float(tensor.quantization.max[0]))
        for tensor in subgraph.tensors
        if tensor.quantization is not None and tensor.quantization.min is not None
    }
