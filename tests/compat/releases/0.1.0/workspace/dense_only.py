from dataclasses import dataclass

from modelbuild import hookimpl
from modelbuild_mlrt import BackendCompiler


@dataclass(frozen=True)
class DenseOnly(BackendCompiler):
    name = "dense"
    takes_fused_ops = False

    def accepts(self, op):
        return op.name in ("tf.MatMul", "tf.BiasAdd", "tf.Relu")


@hookimpl
def modelbuild_extensions(point):
    return [DenseOnly()] if point == "mlrt.backend_compilers" else None
