"""Removing what a compiler leaves in a module and the model does not need."""

from __future__ import annotations

from modelbuild_xla import modules
from modelbuild_xla.jaxlib_api import Module, Operation, ir, run_passes

# XLA chooses layouts again, and only gradients use the frontend's attributes.
_HINTS = ("result_layout", "xla_shape", "mhlo.frontend_attributes")


def flatten(module: Module) -> None:
    """Leave only `main`, without locations or hints. jaxlib has MLIR's inliner, but not for `func.call`."""
    main, functions = modules.main_of(module), ir.SymbolTable(module.operation)
    # No chain of calls is longer than the number of functions, unless one calls itself.
    for _ in list(module.body):
        if not (calls := [op for op in modules.operations(main) if op.name == "func.call"]):
            break
        for call in calls:
            if not (callee := functions[call.attributes["callee"].value]).is_external:
                _inline(call, callee)
    for op in modules.operations(main):
        for hint in _HINTS:
            if hint in op.attributes and op.name != "stablehlo.custom_call":
                del op.attributes[hint]
    run_passes(module, "strip-debuginfo", "symbol-dce")


def _inline(call: Operation, callee: Operation) -> None:
    copy = callee.operation.clone(ip=False)
    block = copy.regions[0].blocks[0]
    for argument, operand in zip(block.arguments, call.operands, strict=True):
        argument.replace_all_uses_with(operand)
    *body, terminator = block.operations
    for op in body:
        op.move_before(call)
    modules.replace(call, terminator.operands)
    copy.erase()


def does_nothing(op: Operation) -> bool:
    """For an op with static shapes."""
    if op.name == "stablehlo.transpose":
        permutation = list(op.attributes["permutation"])
        return permutation == sorted(permutation)
    return op.name in ("stablehlo.reshape", "stablehlo.convert") and bool(
        op.operands[0].type == op.result.type
    )
