"""Refuses a model that TFLite Micro cannot run."""

from __future__ import annotations

from collections.abc import Callable

from modelbuild import BuildError
from modelbuild_formats import Interface, listed
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.flatbuffer import Model
from modelbuild_tflite.micro.arena import measure_arena
from modelbuild_tflite.micro.interpreter import INSTALL_HINT, is_installed
from modelbuild_tflite.micro.kernels import RESOLVER_METHODS
from modelbuild_tflite.source.description import quantization_mode

_UNSUPPORTED_MODES = ("dynamic", "float16", "weight_int4")
_UNSUPPORTED_TYPES = ("string", "variant", "float16", "bfloat16", "float64", "complex64", "complex128")


def verify_for_micro(model: Model, interface: Interface) -> None:
    _verify_interface(model, interface)
    _verify_types(model)
    _verify_ops(model)


def arena_size(model: Model, interface: Interface, warn: Callable[[str], None]) -> int | None:
    """The size of the arena that the model needs, if the interpreter can be asked."""
    if own_ops := app_kernels(model):
        names = listed(own_ops, form="{}")
        warn(f"the arena size was not measured, since only the app has kernels for {names}")
    elif not is_installed():
        warn(f"the arena size was not measured; {INSTALL_HINT}")
    else:
        return measure_arena(flatbuffer.to_bytes(model), interface)
    return None


def app_kernels(model: Model) -> list[str]:
    """Custom ops that the interpreter on the host lacks."""
    return [op for op in flatbuffer.custom_ops(model) if op not in RESOLVER_METHODS or op == "ethos-u"]


def _refusal(cause: str, hint: str) -> BuildError:
    return BuildError(f"TFLite Micro {cause}", hint=hint, code="micro_unsupported", key="options.runtime")


def _verify_interface(model: Model, interface: Interface) -> None:
    if len({definition.subgraphIndex for definition in model.signatureDefs}) > 1:
        names = listed(signature.name for signature in interface.signatures)
        raise _refusal(
            f"runs one signature, and the model has {names}", "choose one with `source.signatures`"
        )
    inputs = interface.signature().inputs
    if unsized := [port.name for port in inputs if port.shape is None or None in port.shape]:
        raise _refusal(
            f"needs static shapes, and that of {listed(unsized)} is unknown", "give it under `source.inputs`"
        )


def _verify_types(model: Model) -> None:
    if (mode := quantization_mode(model)) in _UNSUPPORTED_MODES:
        raise _refusal(f"cannot run a model with `{mode}` quantization", "use `int8`, `int16x8` or `none`")
    for subgraph in model.subgraphs:
        for tensor in subgraph.tensors:
            if (dtype := flatbuffer.dtype_name(tensor)) in _UNSUPPORTED_TYPES:
                raise _refusal(
                    f"has no {dtype} tensors, and `{flatbuffer.node_name(tensor)}` is one",
                    "do that part of the work outside the model",
                )


def _verify_ops(model: Model) -> None:
    allowed = RESOLVER_METHODS.keys() | {
        op for op in flatbuffer.custom_ops(model) if not op.startswith("Flex")
    }
    missing: dict[str, str] = {}
    for subgraph, op in flatbuffer.operators(model):
        if (name := flatbuffer.op_name(model, op)) not in allowed:
            place = f" (at {flatbuffer.node_name(subgraph.tensors[op.outputs[0]])})" if op.outputs else ""
            missing.setdefault(name, name + place)
    if missing:
        raise _refusal(
            f"has no kernel for {listed(missing.values(), len(missing), form='{}')}",
            "replace those layers, or remove `runtime: micro`",
        )
