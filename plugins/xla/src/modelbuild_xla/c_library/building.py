"""Having the system's C compiler build the runtime, and then a model's library."""

from __future__ import annotations

import dataclasses
import shutil
import subprocess
from pathlib import Path

from modelbuild import BuildError, Context
from modelbuild_formats import CommonDetails, gist
from modelbuild_xla.c_library.api import Api
from modelbuild_xla.c_library.arrays import Unsupported
from modelbuild_xla.c_library.names import EXAMPLE, HEADER, LIBRARY, LibraryDetails
from modelbuild_xla.c_library.sources import SOURCE, write_sources
from modelbuild_xla.errors import reporting_xla_errors
from modelbuild_xla.options import CLibrary
from modelbuild_xla.stablehlo_model import StableHloModel

_FLAGS = (
    "-std=gnu11", "-O3", "-fPIC", "-fvisibility=hidden", "-w",
    # As in XLA, integers wrap around, and nothing reads errno or the floating-point flags.
    "-fwrapv", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast",
    # Buffers of different types take turns in the same memory.
    "-fno-strict-aliasing",
)  # fmt: skip


def compile_runtime(settings: CLibrary, folder: Path) -> None:
    for name in ("runtime.h", "runtime.c"):
        shutil.copyfile(Path(__file__).with_name(name), folder / name)
    hint = f"give `cpu` a value that `{settings.compiler} -march` takes, such as x86-64-v3 or armv8-a"
    _compile(settings, folder, ["-c", "runtime.c"], hint)


def build_library(settings: CLibrary, target: str, context: Context) -> None:
    model, folder = StableHloModel.read(context.input), context.inputs["runtime"]
    api = Api(target, model.interface)
    try:
        with reporting_xla_errors("the module cannot be simplified for a C library", key="options.c_library"):
            memory = write_sources(model, api, folder)
        (folder / HEADER).write_text(api.header(memory), encoding="ascii")
    except Unsupported as reason:
        raise BuildError(
            f"the model cannot be a C library: {reason}",
            hint="remove `options.c_library`, and run the artifact with `modelbuild_xla.load`",
            code="unsupported_op",
            key="options.c_library",
        ) from None
    if context.dump_dir:
        context.dump_dir.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / SOURCE, context.dump_dir / SOURCE)
    linking = ["-shared", "-s", "-Xlinker", f"-soname={target}.so", "-o", LIBRARY, SOURCE, "runtime.o", "-lm"]
    _compile(settings, folder, linking, "`compiler` must be GCC or Clang, for Linux")

    context.copy_input()
    for name in (LIBRARY, HEADER):
        shutil.move(folder / name, context.output / name)
    (context.output / EXAMPLE).write_text(api.example(), encoding="utf-8")
    interface = model.interface.with_details(CommonDetails(model.interface.aliases, (LIBRARY,)))
    interface.with_details(LibraryDetails(api.prefix, api.functions)).write(context.output)
    record = {**dataclasses.asdict(settings), "functions": api.functions, "memory_bytes": memory}
    context.record("xla", {"c_library": record})


def _compile(settings: CLibrary, folder: Path, arguments: list[str], hint: str) -> None:
    command = [settings.compiler, *_FLAGS, f"-march={settings.cpu}", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        print(done.stderr)
        cause = next((line for line in done.stderr.splitlines() if "error" in line), done.stderr)
        raise BuildError(
            f"`{settings.compiler}` failed: {gist(cause)}",
            hint=hint,
            code="c_compiler_failed",
            key="options.c_library",
        )
