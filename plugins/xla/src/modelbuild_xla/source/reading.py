"""A source, which is a file or another target's artifact, as a `StableHloModel`."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from pathlib import Path

from modelbuild import Context
from modelbuild_formats import CommonDetails, Interface, Repairs, Signature, Tensor
from modelbuild_tf import InputSpec
from modelbuild_xla import jaxlib_api, modules
from modelbuild_xla.dtypes import BY_NUMPY
from modelbuild_xla.errors import reporting_xla_errors
from modelbuild_xla.jaxlib_api import Module, Type
from modelbuild_xla.port_names import input_names, output_names
from modelbuild_xla.repairs.static_batch import StaticBatch
from modelbuild_xla.sharding import check_shardings
from modelbuild_xla.source.files import read_module
from modelbuild_xla.source.platforms import with_cpu_chosen
from modelbuild_xla.source.ports import apply_ports, check_names
from modelbuild_xla.source.settings import Ports
from modelbuild_xla.stablehlo_model import Entry, StableHloModel, XlaDetails

_SIGNATURE = "serving_default"
_FLOATS_BY_PRECISION = ("bfloat16", "float16", "float32", "float64")
_STORAGE_OPS = ("stablehlo.constant", "stablehlo.optimization_barrier")


def read_source(path: Path, ports: Ports, *, choose_cpu: bool = False) -> StableHloModel:
    if choose_cpu:
        ports = with_cpu_chosen(ports, path)
    model = _read_artifact(path) if path.is_dir() else _read_file(path)
    check_names(ports, model.interface.signatures)
    if not ports.inputs and not ports.outputs:
        return model
    return _apply(model, [ports] * len(model.entries))


def pin_batch(model: StableHloModel, context: Context) -> StableHloModel:
    signatures, repairs = list(model.interface.signatures), Repairs(context)
    if not repairs.apply(StaticBatch("pinned the unknown batch of {} to 1"), signatures):
        return model
    shaped = (Ports({tensor.name: InputSpec(tensor.shape) for tensor in each.inputs}) for each in signatures)
    pinned = _apply(model, shaped)
    interface = dataclasses.replace(pinned.interface, repairs=(*pinned.interface.repairs, *repairs.made))
    return dataclasses.replace(pinned, interface=interface)


def _apply(model: StableHloModel, ports: Iterable[Ports]) -> StableHloModel:
    """`ports` has one entry for each signature."""
    pairs = zip(ports, model.interface.signatures, strict=True)
    applied = [apply_ports(each, signature, model.entries[signature.name]) for each, signature in pairs]
    interface = dataclasses.replace(model.interface, signatures=tuple(signature for signature, _ in applied))
    return StableHloModel(interface, {signature.name: entry for signature, entry in applied}, model.state)


def _read_artifact(folder: Path) -> StableHloModel:
    """Without what its interface says of the files that it ships."""
    model = StableHloModel.read(folder)
    interface = dataclasses.replace(model.interface, details={})
    return dataclasses.replace(
        model, interface=interface.with_details(CommonDetails(model.interface.aliases))
    )


def _read_file(path: Path) -> StableHloModel:
    module, elided = read_module(path)
    main = modules.main_of(module)
    check_shardings(module)
    inputs = tuple(map(_tensor, input_names(module), main.type.inputs))
    outputs = tuple(map(_tensor, output_names(main), main.type.results))
    is_random = any(op.name == "stablehlo.rng" for op in modules.operations(module.operation))
    interface = Interface(
        (Signature(_SIGNATURE, inputs, outputs),),
        precision=_precision(module),
        unchecked="the module draws random numbers (stablehlo.rng)" if is_random else None,
    ).with_details(XlaDetails(elided=elided))
    with reporting_xla_errors(f"{path} has no portable StableHLO form", code="unsupported_op"):
        # Locations hold the paths of the machine that exported the module.
        jaxlib_api.run_passes(module, "strip-debuginfo")
        return StableHloModel(interface, {_SIGNATURE: Entry.of(module)})


def _tensor(name: str, port: Type) -> Tensor:
    return Tensor(name, modules.dtype_of(port).numpy, modules.shape_of(port))


def _precision(module: Module) -> str:
    computed = (op for op in modules.operations(module.operation) if op.name not in _STORAGE_OPS)
    elements = {str(getattr(result.type, "element_type", "")) for op in computed for result in op.results}
    return next((name for name in _FLOATS_BY_PRECISION if BY_NUMPY[name].mlir in elements), "float32")
