"""Which runtimes run a model rightly."""

from __future__ import annotations

from modelbuild import BuildError
from modelbuild_formats import listed
from modelbuild_tflite.flatbuffer import Model
from modelbuild_tflite.kernel_history import requirements, uses
from modelbuild_tflite.op_versions import Release

_OLDEST_RELEASE = Release(1, 5)


def oldest_runtime(model: Model) -> Release:
    return max((each.release for use in uses(model) for each in requirements(use)), default=_OLDEST_RELEASE)


def require_runtime(model: Model, limit: Release) -> None:
    too_new: dict[str, str] = {}
    for use in uses(model):
        needed = max(requirements(use), key=lambda each: each.release)
        if needed.release > limit:
            op = f"{use.name} {needed.feature.format(rank=use.rank)}"
            too_new.setdefault(op, f"{op} needs {needed.release}" + (f" (at {use.node})" if use.node else ""))
    if too_new:
        raise BuildError(
            f"runtime {limit} cannot run the model: {listed(too_new.values(), form='{}')}",
            hint=f'set `min_runtime: "{oldest_runtime(model)}"`, or avoid that op or its operands\' types',
            code="runtime_too_old",
            key="options.min_runtime",
        )
