"""A bundle as checks and `build run` call it."""

from __future__ import annotations

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from modelbuild_formats import LoadedModel
from modelbuild_mlrt.recorded_costs import write_costs
from modelbuild_mlrt.runtime.model import Model
from modelbuild_mlrt.runtime.program import Program
from modelbuild_mlrt.runtime.recorder import CostRecorder

_RECORDING_SECONDS = 1.0
_MOST_RECORDED_ROUNDS = 25


class LoadedBundle(LoadedModel):
    def __init__(self, folder: Path, record_costs: bool) -> None:
        self._program = Program(folder)
        self._model = Model(self._program)
        self._record_costs = record_costs
        self._calls: list[tuple[str, Mapping[str, NDArray[Any]]]] = []

    def call(self, signature: str, inputs: Mapping[str, NDArray[Any]]) -> Mapping[str, NDArray[Any]]:
        outputs = self._model.signatures[signature](**inputs)
        if self._record_costs:
            self._calls.append((signature, inputs))
        return outputs

    def reset(self) -> None:
        self._model.reset()

    def finish(self, output: Path) -> None:
        if not self._record_costs:
            return
        recorder, deadline = CostRecorder(self._program), time.monotonic() + _RECORDING_SECONDS
        for _ in range(_MOST_RECORDED_ROUNDS):
            self.reset()
            for signature, inputs in self._calls:
                self._model.signatures[signature](**inputs)
            if time.monotonic() > deadline:
                break
        write_costs(output / "costs.json", self._program.manifest.module, recorder.costs())
