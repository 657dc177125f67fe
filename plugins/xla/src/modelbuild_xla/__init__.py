"""The XLA backend: HLO and StableHLO artifacts, StableHLO sources, and `build translate`.

    model = modelbuild_xla.load("build-out/models/foo.hlo.pb")
    outputs = model.signatures["serving_default"](x=array)

Those names load on first use, because every build imports this package. For plugins,
`modelbuild_xla.toolkit` reads, edits, writes and runs an `xla.stablehlo`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from modelbuild_xla.names import FORMAT, PRELOAD, TOOLS

if TYPE_CHECKING:
    from modelbuild_xla.serving.model import ArtifactError, Model, load
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.serving.model"), name)


__all__ = ["FORMAT", "PRELOAD", "TOOLS", "ArtifactError", "Model", "load"]
