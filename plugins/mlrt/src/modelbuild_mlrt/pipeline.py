"""The order of the passes, and the dumps between them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from itertools import count
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination

from modelbuild_mlrt.dialects import new_context, print_module
from modelbuild_mlrt.options import Batching
from modelbuild_mlrt.passes.assign_costs import AssignCosts
from modelbuild_mlrt.passes.assign_op_keys import AssignOpKeys
from modelbuild_mlrt.passes.async_ops import AsyncOps
from modelbuild_mlrt.passes.batch_signatures import BatchSignatures
from modelbuild_mlrt.passes.cancel_loops import CancelLoops
from modelbuild_mlrt.passes.canonicalize import Canonicalize
from modelbuild_mlrt.passes.fallback_to_mlrt import FallbackToMlrt
from modelbuild_mlrt.passes.fuse import Fuse
from modelbuild_mlrt.passes.hoist_invariants import HoistInvariants
from modelbuild_mlrt.passes.inline import Inline
from modelbuild_mlrt.passes.lower_control_flow import LowerControlFlow
from modelbuild_mlrt.passes.parallelize import Parallelize
from modelbuild_mlrt.passes.remove_dead_symbols import RemoveDeadSymbols
from modelbuild_mlrt.passes.rotate_loops import RotateLoops
from modelbuild_mlrt.passes.tf_to_fallback import TfToFallback
from modelbuild_mlrt.passes.unroll_loops import UnrollLoops
from modelbuild_mlrt.passes.while_to_map_fn import WhileToMapFn


def simplification(
    signatures: tuple[str, ...], batching: Batching | None, num_weights: int
) -> list[ModulePass]:
    """These come first because a cluster would hide loops' counters and invariant ops from them."""
    return [
        Canonicalize(),
        *([BatchSignatures(signatures, batching)] if batching else []),
        WhileToMapFn(),
        RemoveDeadSymbols(),
        Canonicalize(),
        HoistInvariants(first_slot=num_weights),
        Canonicalize(),
    ]


def before_backend_compiler() -> list[ModulePass]:
    """These lengthen the straight-line runs of loops."""
    return [UnrollLoops(), RotateLoops(), RemoveDeadSymbols(), Canonicalize()]


def after_backend_compiler() -> list[ModulePass]:
    return [RemoveDeadSymbols(), Canonicalize(), AssignOpKeys()]


def lowering(recorded_costs: Mapping[int, int], cost_threshold: int | None) -> list[ModulePass]:
    """From the keyed module to kernels. With no threshold there are no streams."""
    return [
        AssignCosts(recorded_costs),
        *([] if cost_threshold is None else [Parallelize(cost_threshold)]),
        TfToFallback(),
        LowerControlFlow(),
        Inline(),
        RemoveDeadSymbols(),
        Canonicalize(),
        FallbackToMlrt(),
        AsyncOps(),
        RemoveDeadSymbols(),
        CancelLoops(),
        CommonSubexpressionElimination(),
        Fuse(),
    ]


class Pipeline:
    """Runs passes. Under `--dump-ir`, it verifies and writes the module after each one."""

    def __init__(self, dump_dir: Path | None) -> None:
        self.context = new_context()
        self._dump_dir = dump_dir
        self._numbers = count()

    def run(self, passes: Iterable[ModulePass], module: ModuleOp) -> None:
        for module_pass in passes:
            module_pass.apply(self.context, module)
            self.dump(module_pass.name, lambda: module)

    def dump(self, name: str, make_module: Callable[[], ModuleOp]) -> None:
        if self._dump_dir is not None:
            module = make_module()
            self._dump_dir.mkdir(parents=True, exist_ok=True)
            (self._dump_dir / f"{next(self._numbers):02}-{name}.mlir").write_text(
                print_module(module), encoding="utf-8"
            )
            module.verify()
