"""The keys of a target's `options`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from modelbuild import File, option, parse_size

QUANTIZATION_HINT = "add `quantization: {mode: int8, calibration: samples/, io: int8}`"

Accelerator = Literal[
    "ethos-u55-32", "ethos-u55-64", "ethos-u55-128", "ethos-u55-256", "ethos-u65-256", "ethos-u65-512",
    "ethos-u85-128", "ethos-u85-256", "ethos-u85-512", "ethos-u85-1024", "ethos-u85-2048",
]  # fmt: skip


@dataclass(frozen=True)
class VelaOptions:
    accelerator: Accelerator = option("ethos-u55-128", "The NPU, and its multiplications per cycle.")
    optimize: Literal["performance", "size"] = option("performance", "Whether to save cycles or the arena.")
    vela_config: File | None = option(None, "The board's `.ini` file for Vela; by default Arm's own.")
    system_config: str | None = option(
        None, "A `System_Config` of that file, which gives clocks and memories."
    )
    memory_mode: str | None = option(None, "A `Memory_Mode` of that file, such as `Sram_Only`.")
    arena_cache_size: int | str | None = option(
        None, "The SRAM that Vela may use for speed, such as `384KiB`."
    )

    def __post_init__(self) -> None:
        if isinstance(self.arena_cache_size, str):
            object.__setattr__(self, "arena_cache_size", parse_size(self.arena_cache_size))
