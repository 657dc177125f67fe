"""The forms of all of a module's loops, and the library that they need."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from modelbuild_mlrt import bundle
from modelbuild_mlrt.analysis.costs import Costs
from modelbuild_mlrt.analysis.loops import body_name
from modelbuild_mlrt.backend_compilers import BackendCompiler
from modelbuild_mlrt.dialects import new_context, tf_mlrt
from modelbuild_mlrt.functions import functions, reachable
from modelbuild_mlrt.loop_forms import FORM, REPLACES, STEP_COST
from modelbuild_mlrt.loop_forms.pipelined import pipelined
from modelbuild_mlrt.loop_forms.whole import whole
from modelbuild_mlrt.passes.cluster import Cluster
from modelbuild_mlrt.passes.remove_dead_symbols import RemoveDeadSymbols
from modelbuild_mlrt.tf_internals import FunctionDef
from modelbuild_mlrt.translate.to_library import export_functions, library_references


def offer_forms(module: ModuleOp, compiler: BackendCompiler) -> tuple[ModuleOp, Mapping[str, FunctionDef]]:
    """The module, which no backend compiler has seen yet, is not changed."""
    offered: list[Operation] = []
    library: dict[str, FunctionDef] = {}
    for number, (step, loop) in enumerate(dict(_served_loops(module)).items()):
        if (taken := whole(loop, module, f"loop_{number}", compiler)) is None:
            continue
        library |= taken.library
        made = [taken.form]
        if not taken.is_for_xla and not isinstance(loop, tf_mlrt.MapFnOp):
            made += _clustered(pipelined(loop, module, f"loop_{number}"), f"loop_{number}_part", library)
        for form in (function for function in made if FORM in function.attributes):
            form.sym_visibility = StringAttr("private")
            form.attributes[REPLACES] = StringAttr(step)
            form.attributes[STEP_COST] = IntegerAttr(Costs(module).of_function(step), i64)
        offered += made
    return ModuleOp(offered), library


def _served_loops(module: ModuleOp) -> Iterator[tuple[str, Operation]]:
    """Each with the name of its body."""
    by_name = functions(module)
    public = [name for name, function in by_name.items() if function.sym_visibility is None]
    served = reachable(module, [name for name in public if name not in bundle.INITIALIZERS])
    ops = (op for name, function in by_name.items() if name in served for op in function.body.ops)
    return ((name, op) for op in ops if (name := body_name(op)))


def _clustered(made: list[FuncOp], prefix: str, library: dict[str, FunctionDef]) -> list[FuncOp]:
    module, context = ModuleOp([*made]), new_context()
    Cluster(prefix).apply(context, module)
    library |= export_functions(module, library_references(module))
    RemoveDeadSymbols().apply(context, module)
    return [module.body.block.detach_op(function) for function in made]  # type: ignore[misc]
