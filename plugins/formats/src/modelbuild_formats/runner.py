"""The part of a runner that is the same for every runtime."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from modelbuild import BuildError, Context, Runner
from modelbuild_formats.calls import Call, CallsHeader, CallWriter, read_calls
from modelbuild_formats.versioned import read_versioned

if TYPE_CHECKING:
    from numpy.typing import NDArray

_TIMING_SECONDS = 1.0


class CannotRun(Exception):
    """This machine cannot run the model, for the reason given. That leaves a check `unchecked`."""


class LoadedModel:
    """A model in its runtime."""

    def call(self, signature: str, inputs: Mapping[str, NDArray[Any]]) -> Mapping[str, NDArray[Any]]:
        """Run one signature. Inputs and outputs have the source's names."""
        raise NotImplementedError

    def reset(self) -> None:
        """Return any state to its saved values."""

    def finish(self, output: Path) -> None:
        """Add files of the runtime's own to the results, after the last call."""


@dataclass(frozen=True)
class ModelRunner(Runner):
    """A runner that only has to say how its model is loaded."""

    preload: ClassVar[tuple[str, ...]] = ("numpy",)

    def load(self, context: Context) -> LoadedModel:
        """Load `context.input`. This, and any call, may raise `CannotRun`."""
        raise NotImplementedError

    def run(self, context: Context) -> None:
        samples = context.inputs["samples"]
        header = CallsHeader.read(samples)
        with CallWriter(context.output) as results:
            try:
                if header.unchecked:
                    raise CannotRun(header.unchecked)
                model, skipped = self.load(context), _skipped(context.inputs, header)
                for index, call in enumerate(read_calls(samples)):
                    if call.reset and index:
                        model.reset()
                    try:
                        outputs = {} if index in skipped else model.call(call.signature, call.tensors)
                    except (BuildError, CannotRun, MemoryError):
                        raise
                    except Exception as error:
                        if not header.keep_going:
                            raise _failure(call, error) from error
                        outputs = {}
                        results.header.setdefault("errors", {})[str(index)] = str(error).strip()
                    results.write(Call(call.signature, outputs, call.reset))
                if header.timed and "0" not in results.header.get("errors", ()):
                    results.header["seconds"] = _median_seconds(model, next(read_calls(samples)))
                model.finish(context.output)
            except CannotRun as reason:
                results.header["unchecked"] = str(reason)


def _skipped(inputs: Mapping[str, Path], samples: CallsHeader) -> Collection[int]:
    """The calls that need no answer. A runtime may crash on one that the source refused."""
    skipped = set(read_versioned(inputs["skip"], 1)["calls"]) if "skip" in inputs else set()
    reference = CallsHeader.read(inputs["reference"]) if "reference" in inputs else CallsHeader()
    return range(samples.count) if reference.unchecked else skipped.union(map(int, reference.errors))


def _failure(call: Call, error: Exception) -> BuildError:
    given = ", ".join(f"{name} {list(tensor.shape)}" for name, tensor in call.tensors.items())
    return BuildError(
        f"`{call.signature}` failed on {given or 'no inputs'}: {str(error).strip()}",
        hint="give inputs that the model accepts, with `check.data` or shapes under `source.inputs`",
        code="run_failed",
    )


def _median_seconds(model: LoadedModel, call: Call) -> float:
    times: list[float] = []
    while len(times) < 5 or (sum(times) < _TIMING_SECONDS and len(times) < 1000):
        start = time.perf_counter()
        model.call(call.signature, call.tensors)
        times.append(time.perf_counter() - start)
    return sorted(times)[len(times) // 2]
