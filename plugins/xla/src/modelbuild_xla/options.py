"""The backend's `options`."""

from __future__ import annotations

import re
from dataclasses import dataclass

from modelbuild import UsageError, option


@dataclass(frozen=True)
class BatchOptions:
    dynamic_batch: bool = option(False, "Leave an unknown batch dynamic in StableHLO. HLO has a batch of 1.")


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

    def __post_init__(self) -> None:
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
