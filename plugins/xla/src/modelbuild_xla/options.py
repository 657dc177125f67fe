"""The backend's `options`."""

from __future__ import annotations

import platform
import re
from dataclasses import dataclass

from modelbuild import UsageError, option


@dataclass(frozen=True)
class BatchOptions:
    dynamic_batch: bool = option(False, "Leave an unknown batch dynamic in StableHLO. HLO has a batch of 1.")


@dataclass(frozen=True)
class CLibrary:
    """How to compile a C library."""

    cpu: str = option("", "The processor, as the compiler's `-march`. Default: x86-64-v3, or on Arm armv8-a.")
    compiler: str = option("cc", "The C compiler on PATH: GCC or Clang, which may be a cross-compiler.")

    def __post_init__(self) -> None:
        if self.cpu.partition("+")[0] == "native":
            raise UsageError(
                "`cpu: native` differs from machine to machine, so its library could not be cached",
                hint="name the processor, such as x86-64-v3, x86-64-v4, znver3 or armv8.2-a",
                key="options.c_library.cpu",
            )
        if "/" in self.compiler:
            hint = "give only its name, and put its folder on PATH"
            raise UsageError("`compiler` is a path", hint=hint, key="options.c_library.compiler")

    def resolved(self) -> CLibrary:
        """With this kind of machine's default filled in, so that a stage's key names its processor."""
        default = "armv8-a" if platform.machine() in ("aarch64", "arm64") else "x86-64-v3"
        return CLibrary(self.cpu or default, self.compiler)


@dataclass(frozen=True)
class ExportOptions(BatchOptions):
    tuple_args: bool = option(False, "The entry computation takes its arguments as one tuple.")
    return_tuple: bool = option(False, "It returns a tuple even when there is one result.")
    via_builder: bool = option(
        False, "HLO for a larger computation to take in: no tuple options, no aliasing."
    )
    stablehlo_version: str = option("", "The StableHLO version to write. Default: one at least 12 weeks old.")
    stablehlo_text: bool = option(False, "Also write `<name>.stablehlo.mlir`.")
    optimized_hlo: bool = option(False, "Also write `<name>.optimized.hlo.txt`, as compiled for this CPU.")
    elide_constants: bool | None = option(
        None, "Leave large constants out of text. Default: above 1 MiB in all."
    )
    c_library: bool | CLibrary = option(False, "Also compile a C library: `true` or a mapping.")

    def __post_init__(self) -> None:
        if self.c_library and self.dynamic_batch:
            raise UsageError(
                "a C library has fixed shapes, which rules out `dynamic_batch`",
                hint="remove `dynamic_batch`, and give the batch under `source.inputs`",
                key="options.c_library",
            )
        if self.via_builder and (self.tuple_args or self.return_tuple):
            raise UsageError(
                "`via_builder` rules out `tuple_args` and `return_tuple`",
                hint="remove one of them",
                key="options.via_builder",
            )
        if not re.fullmatch(r"(\d{1,4}\.\d{1,4}(\.\d{1,4})?)?", self.stablehlo_version, re.ASCII):
            raise UsageError(
                f"`{self.stablehlo_version}` is not a StableHLO version",
                hint="write it like 1.9.0",
                key="options.stablehlo_version",
            )
