"""The backend's own stage."""

from __future__ import annotations

from dataclasses import dataclass

from modelbuild import Context, Exporter
from modelbuild_ethos_u.options import VelaOptions
from modelbuild_tflite import FORMAT, MODEL_FILE, PRELOAD, TOOLS


@dataclass(frozen=True)
class Compile(VelaOptions, Exporter):
    """Compile the checked integer model for the NPU with Vela."""

    name = "ethos_u.compile"
    consumes, produces = FORMAT, "ethos_u.model"
    writes = (MODEL_FILE, "interface.json")
    requires = ("ethos-u-vela",)
    tools = (*TOOLS, "tflite-micro")
    preload = PRELOAD
    after_check = True

    def run(self, context: Context) -> None:
        from modelbuild_ethos_u.compiling import compile_model

        compile_model(self, context)
