"""Read, edit, write and run an `xla.stablehlo`. This imports jaxlib, so import it inside `run`.

A pass that takes out optimization barriers:

    model = StableHloModel.read(context.input)
    for name in model.originals:
        module = model.module(name)
        for op in list(operations(module.operation)):
            if op.name == "stablehlo.optimization_barrier":
                replace(op, op.operands)
        model = model.with_module(name, module)
    model.write(context.output)

Modules are those of MLIR's Python bindings, `ir`. Make new ops with `stablehlo`, inside `editing(module)`.
"""

from modelbuild_xla.jaxlib_api import ir, run_passes, stablehlo
from modelbuild_xla.modules import editing, main_of, operations, replace
from modelbuild_xla.runtime import LoadedStableHlo
from modelbuild_xla.stablehlo_model import Entry, StableHloModel

__all__ = [
    "Entry",
    "LoadedStableHlo",
    "StableHloModel",
    "editing",
    "ir",
    "main_of",
    "operations",
    "replace",
    "run_passes",
    "stablehlo",
]
