"""The values of `options.cluster`: compilers that take parts of a module out of the bytecode's hands."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from xdsl.context import Context
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.dialects.func import FuncOp
    from xdsl.ir import Operation

EXTENSION_POINT = "mlrt.backend_compilers"


@dataclass(frozen=True)
class BackendCompiler:
    """Offer an instance from `modelbuild_extensions("mlrt.backend_compilers")`; targets choose it by `name`.

    As it is, it turns each straight-line run of the ops that it `accepts` into a TensorFlow function.
    """

    name: ClassVar[str]
    #: Whether the module may hold Grappler's fused CPU kernels, such as `tf._FusedMatMul`.
    takes_fused_ops: ClassVar[bool] = True

    def accepts(self, op: Operation) -> bool:
        """Whether an op, with a name such as `tf.MatMul`, may go into a function."""
        return True

    def compile(self, context: Context, module: ModuleOp) -> None:
        """Rewrite a module of the `tf` dialect in place.

        Afterwards, the functions that ops name with `#tf_type.func<"name">` are exported to the function
        library. One that has the attribute `tf._original_func_name` is exported under that name, and
        replaces any older function of that name.
        """
        from modelbuild_mlrt.passes.cluster import Cluster

        Cluster(accepts=self.accepts).apply(context, module)

    def take_loop(self, module: ModuleOp, entry: FuncOp) -> bool:
        """Whether a loop may be one function of the library, which it then is if its steps are tiny.

        `module` holds only that loop, in its public function `entry`, and may be rewritten in place.
        """
        return False


@dataclass(frozen=True)
class FunctionCompiler(BackendCompiler):
    """Straight-line runs become TensorFlow functions."""

    name = "function"

    def take_loop(self, module: ModuleOp, entry: FuncOp) -> bool:
        return True


@dataclass(frozen=True)
class XlaCompiler(BackendCompiler):
    """Runs of the ops that XLA supports become XLA functions, and the other runs TensorFlow functions."""

    name = "xla"
    takes_fused_ops = False

    def compile(self, context: Context, module: ModuleOp) -> None:
        from xdsl.dialects.builtin import IntegerAttr

        from modelbuild_mlrt.analysis.xla_support import xla_supports
        from modelbuild_mlrt.passes.cluster import Cluster
        from modelbuild_mlrt.translate.to_library import MUST_COMPILE

        attributes = {MUST_COMPILE: IntegerAttr.from_bool(True)}
        Cluster("xla", xla_supports, fewest_ops=1, function_attributes=attributes).apply(context, module)
        super().compile(context, module)

    def take_loop(self, module: ModuleOp, entry: FuncOp) -> bool:
        from xdsl.dialects.builtin import IntegerAttr

        from modelbuild_mlrt.analysis.xla_support import xla_supports_loop
        from modelbuild_mlrt.translate.to_library import MUST_COMPILE

        entry.attributes[MUST_COMPILE] = IntegerAttr.from_bool(True)
        return xla_supports_loop(module)
