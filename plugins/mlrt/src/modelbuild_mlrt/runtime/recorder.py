"""Measures each op of a loaded program."""

from __future__ import annotations

import time
from collections import defaultdict
from statistics import median

from modelbuild_mlrt.recorded_costs import RecordedCosts
from modelbuild_mlrt.runtime.interpreter import Values
from modelbuild_mlrt.runtime.program import Program
from modelbuild_mlrt.runtime.tensors import to_array
from modelbuild_mlrt.runtime.tf_kernels import Kernel


class CostRecorder:
    """Times every execution from now on. Run the program first: an op's first run includes its setup."""

    def __init__(self, program: Program) -> None:
        self._times: defaultdict[int, list[int]] = defaultdict(list)
        self._step_times: defaultdict[int, list[int]] = defaultdict(list)
        self._whole_loops = {loop["key"] for loop in program.manifest.summary.get("loops", ())}
        program.kernels.update({key: self._timed(key, kernel) for key, kernel in program.kernels.items()})

    def costs(self) -> RecordedCosts:
        """The medians, for the op keys that have run."""
        ops, steps = (
            {key: max(1, int(median(times))) for key, times in by_key.items()}
            for by_key in (self._times, self._step_times)
        )
        return RecordedCosts(ops, steps)

    def _timed(self, key: int, kernel: Kernel) -> Kernel:
        def timed(inputs: Values) -> Values:
            start = time.perf_counter_ns()
            outputs = kernel(inputs)
            self._times[key].append(elapsed := time.perf_counter_ns() - start)
            if key in self._whole_loops and (steps := to_array(outputs[-1]).item()) > 0:
                self._step_times[key].append(elapsed // steps)
            return outputs

        return timed
