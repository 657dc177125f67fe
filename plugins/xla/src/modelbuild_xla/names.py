"""What stages declare."""

FORMAT = "xla.stablehlo"
#: The `tools` and `preload` of a stage that imports the toolkit.
TOOLS = ("jaxlib", "ml-dtypes")
PRELOAD = (
    "numpy",
    "ml_dtypes",
    "jaxlib.xla_client",
    *(f"jaxlib.mlir.dialects.{name}" for name in ("stablehlo", "mhlo", "chlo")),
)
