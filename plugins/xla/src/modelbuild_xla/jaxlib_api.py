"""Every use of jaxlib, none of whose API is public: MLIR, XLA's converters, and its CPU client."""

from __future__ import annotations

import functools
import io
import os
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from jaxlib import _hlo, _jax, xla_client
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir._mlir_libs import _jax_mlir_ext
from jaxlib.mlir.dialects import chlo, func, mhlo, sdy, stablehlo
from numpy.typing import NDArray

from modelbuild_xla.dtypes import BY_MLIR

__all__ = ["XlaError", "func", "ir", "stablehlo"]

#: An MLIR module, operation, value or type.
Module: TypeAlias = Any
Operation: TypeAlias = Any
Value: TypeAlias = Any
Type: TypeAlias = Any

XlaError = _jax.JaxRuntimeError


def new_context() -> Any:
    """A context never frees a constant, so each large module gets its own."""
    _register_passes()
    registry = ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(registry)
    context = ir.Context()
    context.enable_multithreading(False)
    context.append_dialect_registry(registry)
    context.load_all_available_dialects()
    for register in (stablehlo.register_dialect, chlo.register_dialect, sdy.register_dialect):
        register(context)
    mhlo.register_mhlo_dialect(context)
    # TensorFlow's ops pass through in their generic form.
    context.allow_unregistered_dialects = True
    return context


@functools.cache
def _register_passes() -> None:
    stablehlo.register_stablehlo_passes()
    mhlo.register_mhlo_passes()


def run_passes(module: Module, *passes: str) -> None:
    """Each is written as in a pipeline of mlir-opt, such as `func.func(canonicalize)`."""
    pipeline = f"builtin.module({','.join(passes)})"
    passmanager.PassManager.parse(pipeline, module.context).run(module.operation)


def bytecode(module: Module) -> bytes:
    """The module in a form that only this version of jaxlib is sure to read."""
    buffer = io.BytesIO()
    module.operation.write_bytecode(buffer)
    return buffer.getvalue()


def to_portable(module: Module, version: str) -> bytes:
    """The module is used up. Shardy's annotations have no versioned form and stay as they are."""
    artifact: bytes = _jax.mlir.serialize_portable_artifact(module, version, use_mixed_serialization=True)
    return artifact


def from_portable(artifact: bytes) -> Module:
    return _jax.mlir.deserialize_portable_artifact(artifact, new_context())


def refine_shapes(module: Module) -> Module:
    """Make every shape static, given static arguments."""
    return ir.Module.parse(_jax.mlir.refine_polymorphic_shapes(bytecode(module)), new_context())


def to_hlo(module: Module, *, tuple_args: bool, return_tuple: bool) -> bytes:
    """A serialized HloModuleProto."""
    computation = _jax.mlir.mlir_module_to_xla_computation(bytecode(module), tuple_args, return_tuple)
    proto: bytes = computation.as_serialized_hlo_module_proto()
    return proto


def from_hlo(proto: bytes) -> bytes:
    """Bytecode for an HloModuleProto, with the tuples of its entry computation flattened."""
    code: bytes = _jax.mlir.hlo_to_stablehlo(proto)
    return code


def parse_hlo(text: str) -> bytes:
    proto: bytes = _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
    return proto


def print_hlo(proto: bytes, *, large_constants: bool) -> str:
    return _long_form(_hlo.XlaComputation(proto).get_hlo_module(), large_constants)


def _long_form(hlo_module: Any, large_constants: bool) -> str:
    options = _hlo.HloPrintOptions()
    options.print_operand_shape = True
    options.print_large_constants = large_constants
    text: str = hlo_module.to_string(options)
    return text


def is_sharding(value: bytes) -> bool:
    """Whether XLA reads this as a sharding: a serialized OpSharding, or HLO text."""
    proto = _hlo.OpSharding()
    try:
        proto.ParseFromString(value)
        # Parsing reports no failure, and bytes that it did not understand come back differently.
        if proto.SerializeToString() == value:
            _hlo.HloSharding.from_proto(proto)
        else:
            _hlo.HloSharding.from_string(value.decode())
    except (XlaError, ValueError):
        return False
    return True


class Executable:
    """A module, compiled for one CPU device."""

    def __init__(self, module: Module) -> None:
        client = _cpu_client()
        self._devices = client.devices()[:1]
        self._sharding = _OneDevice(self._devices[0])
        self._loaded = client.compile_and_load(bytecode(module), self._devices, xla_client.CompileOptions())
        self._results = [_plain_spec(each) for each in ir.SymbolTable(module.operation)["main"].type.results]
        self._handlers = [
            _jax.array_result_handler(spec, self._sharding, True, True) if spec else _only_shard
            for spec in self._results
        ]

    def __call__(self, arguments: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        results = self._loaded.execute_sharded([self._to_device(argument) for argument in arguments])
        return [
            np.array(memoryview(result), spec.dtype) if spec else np.array(result)
            for spec, result in zip(self._results, results.consume_with_handlers(self._handlers), strict=True)
        ]

    def optimized_hlo(self, *, large_constants: bool) -> str:
        return _long_form(self._loaded.hlo_modules()[0], large_constants)

    def _to_device(self, array: NDArray[Any]) -> Any:
        # A copy, because XLA overwrites an argument that a result aliases.
        spec = _ArraySpec(array.shape, array.dtype)
        return xla_client.batched_device_put(
            spec, self._sharding, [array], self._devices, force_copy=True, enable_x64=True
        )


def _plain_spec(tensor: Type) -> _ArraySpec | None:
    """None unless Python's buffer protocol can describe the result."""
    if isinstance(tensor, ir.RankedTensorType) and tensor.has_static_shape:
        dtype = BY_MLIR.get(str(tensor.element_type))
        if dtype and hasattr(np, dtype.numpy):
            return _ArraySpec(tuple(tensor.shape), np.dtype(dtype.numpy))
    return None


def _only_shard(shards: Sequence[Any]) -> Any:
    """For any result, but slow: jaxlib searches for the jax package each time that it makes a shard."""
    return shards[0]._single_device_array_to_np_array_did_copy()[0]


@functools.cache
def _cpu_client() -> Any:
    return xla_client.make_cpu_client(asynchronous=False)


def refuse_after_fork() -> None:
    """A child has none of the client's threads, and would wait for them for ever."""
    if _is_forked:
        raise RuntimeError(
            "XLA was started before this process was forked, and cannot run in it: "
            "load models only after the fork, as in gunicorn without --preload"
        )


def _note_fork() -> None:
    global _is_forked
    _is_forked = _cpu_client.cache_info().currsize > 0


_is_forked = False
os.register_at_fork(after_in_child=_note_fork)


class _ArraySpec(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any
    weak_type: bool = False


class _OneDevice(xla_client.SingleDeviceSharding):  # type: ignore[misc]
    """jaxlib leaves these members for the jax package to add."""

    memory_kind = None

    def _to_xla_hlo_sharding(self, rank: int) -> Any:
        return xla_client.HloSharding.replicate()
