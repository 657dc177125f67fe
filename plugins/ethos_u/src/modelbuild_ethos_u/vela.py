"""Runs Arm's compiler, and reads what it says."""

from __future__ import annotations

import csv
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from modelbuild import BuildError
from modelbuild_ethos_u.options import VelaOptions
from modelbuild_formats import gist

#: Vela's own defaults, in Arm's file.
_REFERENCE_SYSTEMS = {
    "ethos-u55": ("Ethos_U55_High_End_Embedded", "Shared_Sram"),
    "ethos-u65": ("Ethos_U65_Client_Server", "Dedicated_Sram_384KB"),
    "ethos-u85": ("Ethos_U85_SYS_DRAM_Mid", "Dedicated_Sram_384KB"),
}
_MEMORIES = ("sram", "dram", "on_chip_flash", "off_chip_flash")
_REFUSAL = re.compile(r"operator: \w+, ofm: '(.*)'\nReason: (.+(?:\n(?!Warning).+)*)")


@dataclass(frozen=True)
class Compiled:
    model: Path
    #: Why an op stayed on the CPU, by the name of its result.
    reasons: Mapping[str, str]
    system_config: str
    memory_mode: str
    #: The bytes that the NPU's part uses of each memory.
    memory: Mapping[str, int]
    #: Vela's estimates, which leave out the ops on the CPU.
    cycles: int
    clock_hz: int


def run_vela(model: Path, options: VelaOptions, folder: Path) -> Compiled:
    """`folder` is for Vela's files."""
    command = [sys.executable, "-m", "ethosu.vela", str(model), *_flags(options, folder)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    print(done.stdout)  # For the stage's log.
    result = folder / f"{model.stem}_vela.tflite"
    if done.returncode or not result.exists():
        raise _failure(done.stdout, done.returncode)
    with next(folder.glob("*_summary_*.csv")).open(newline="", encoding="utf-8") as file:
        summary = next(csv.DictReader(file))
    used = {name: round(1024 * float(summary[f"{name}_memory_used"])) for name in _MEMORIES}
    return Compiled(
        result,
        reasons={name: "; ".join(reason.splitlines()) for name, reason in _REFUSAL.findall(done.stdout)},
        system_config=summary["system_config"],
        memory_mode=summary["memory_mode"],
        memory={name: size for name, size in used.items() if size},
        cycles=round(float(summary["cycles_total"])),
        clock_hz=round(float(summary["core_clock"])),
    )


def _flags(options: VelaOptions, folder: Path) -> Iterator[str]:
    yield f"--output-dir={folder}"
    yield f"--accelerator-config={options.accelerator}"
    yield f"--optimise={options.optimize.title()}"
    # Vela goes by the file's suffix, and wants both sections named once it is given a file.
    own = options.vela_config and shutil.copyfile(options.vela_config.path, folder / "board.ini")
    system_config, memory_mode = _REFERENCE_SYSTEMS[options.accelerator.rpartition("-")[0]]
    yield f"--config={own or 'Arm/vela.ini'}"
    yield f"--system-config={options.system_config or system_config}"
    yield f"--memory-mode={options.memory_mode or memory_mode}"
    if options.arena_cache_size:
        yield f"--arena-cache-size={options.arena_cache_size}"


def _failure(printed: str, exit_code: int) -> BuildError:
    errors = re.findall(r"(?m)^\S*(?:Error|error): (.+)", printed)
    cause = errors[-1].strip("'\"").removeprefix("Error: ") if errors else f"it ends with code {exit_code}"
    is_setting = re.search("(?i)config|memory.mode|section", cause)
    return BuildError(
        f"Vela failed: {gist(cause)}",
        hint="`vela --list-configs Arm/vela.ini` lists the names that Arm's file has for `system_config` "
        "and `memory_mode`"
        if is_setting
        else "the log has all that it printed",
        code="vela_failed",
        key="options",
    )
