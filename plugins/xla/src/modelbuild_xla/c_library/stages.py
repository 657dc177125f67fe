"""The stages that follow `xla.export` when a target asks for a C library."""

from __future__ import annotations

from dataclasses import dataclass

from modelbuild import Context, Program, Stage
from modelbuild_xla.c_library.names import EXAMPLE, HEADER, LIBRARY
from modelbuild_xla.names import PRELOAD, TOOLS
from modelbuild_xla.options import CLibrary


@dataclass(frozen=True)
class _Compiling(Stage):
    tools, preload = TOOLS, PRELOAD

    settings: CLibrary

    @property
    def requires(self) -> tuple[Program]:  # type: ignore[override]
        is_default = self.settings.compiler == CLibrary.compiler
        return (Program(self.settings.compiler, install="apt-get install gcc" if is_default else ""),)


@dataclass(frozen=True)
class CompileRuntime(_Compiling):
    """Compile the part of a C library that all models share."""

    name = "xla.compile_runtime"
    writes = ("runtime.h", "runtime.o")

    def run(self, context: Context) -> None:
        from modelbuild_xla.c_library.building import compile_runtime

        compile_runtime(self.settings, context.output)


@dataclass(frozen=True)
class BuildLibrary(_Compiling):
    """Compile the StableHLO to a C library, and write its header and an example program."""

    name = "xla.build_library"
    consumes = produces = "xla.model"
    writes = ("interface.json", LIBRARY, HEADER, EXAMPLE)
    dumps_ir = True

    #: The target's name, which the files and the functions get.
    target: str

    def run(self, context: Context) -> None:
        from modelbuild_xla.c_library.building import build_library

        build_library(self.settings, self.target, context)
