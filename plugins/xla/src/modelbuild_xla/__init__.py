"""The XLA backend: HLO and StableHLO artifacts, StableHLO sources, and `build translate`.

Importing this is cheap. `modelbuild_xla.toolkit` reads, edits, writes and runs an `xla.stablehlo`.
"""

__all__ = ["FORMAT", "PRELOAD", "TOOLS"]

FORMAT = "xla.stablehlo"
#: The `tools` and `preload` of a stage that imports the toolkit.
TOOLS = ("jaxlib", "ml-dtypes")
PRELOAD = (
    "numpy",
    "ml_dtypes",
    "jaxlib.xla_client",
    *(f"jaxlib.mlir.dialects.{name}" for name in ("stablehlo", "mhlo", "chlo")),
)
