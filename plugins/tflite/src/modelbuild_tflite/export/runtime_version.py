"""Which runtimes can load a model, judged by the versions of its ops."""

from __future__ import annotations

from collections.abc import Iterator

from modelbuild import BuildError
from modelbuild_formats import listed
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.flatbuffer import Model
from modelbuild_tflite.op_versions import NEWEST_RELEASE, Release, first_release

_OLDEST_RELEASE = Release(1, 5)
# Dense layers gained these kinds of weights without a new op version.
_CHANNELS_RELEASE, _BLOCKS_RELEASE = Release(2, 11), Release(2, 20)


def oldest_runtime(model: Model) -> Release:
    return max((release for release, _, _ in _requirements(model)), default=_OLDEST_RELEASE)


def require_runtime(model: Model, limit: Release) -> None:
    too_new: dict[str, str] = {}
    for release, op, node in sorted(_requirements(model), key=lambda entry: entry[0], reverse=True):
        if release > limit:
            too_new.setdefault(op, f"{op} needs {release}" + (f" (at {node})" if node else ""))
    if too_new:
        raise BuildError(
            f"runtime {limit} cannot load the model: {listed(too_new.values(), form='{}')}",
            hint=f'set `min_runtime: "{oldest_runtime(model)}"`, or avoid that op or its operands\' types',
            code="runtime_too_old",
            key="options.min_runtime",
        )


def _requirements(model: Model) -> Iterator[tuple[Release, str, str]]:
    """For each builtin op: the release that it needs, its name and version, and its result's name."""
    for subgraph, op in flatbuffer.operators(model):
        opcode = model.operatorCodes[op.opcodeIndex]
        if not opcode.customCode:
            name, version = flatbuffer.opcode_name(opcode), max(opcode.version, 1)
            node = flatbuffer.node_name(subgraph.tensors[op.outputs[0]]) if op.outputs else ""
            yield first_release(name, version) or NEWEST_RELEASE, f"{name} version {version}", node
            if name == "FULLY_CONNECTED" and (scales := subgraph.tensors[op.inputs[1]].quantization):
                if scales.details:
                    yield _BLOCKS_RELEASE, f"{name} with a scale for each block", node
                elif scales.scale is not None and len(scales.scale) > 1:
                    yield _CHANNELS_RELEASE, f"{name} with a scale for each channel", node
