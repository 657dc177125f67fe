"""What BUILD.yaml can say about a check."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass

from modelbuild import PythonFile, UsageError, option
from modelbuild_check.sizes import Size
from modelbuild_data import SampleSource

#: The limits that are about what ships, whichever model is checked.
SIZE_LIMITS = ("max_size", "max_arena")


def is_limit(key: str) -> bool:
    return key.startswith(("max_", "min_"))


@dataclass(frozen=True)
class Check:
    """The samples on which an artifact is compared with its source, and the limits that it must meet."""

    data: SampleSource | None = option(None, "Samples; by default the calibration's, or else random ones.")
    max_error: float | None = option(
        None, "The largest error, relative to each output's largest magnitude. Replaces the default verdict."
    )
    max_size: Size | None = option(None, "The largest size of the artifact, such as 64KiB or 2MB.")
    min_accuracy: float | None = option(None, "The least top-1 accuracy, as a fraction, or the least metric.")
    max_accuracy_drop: float | None = option(None, "How far below the source's accuracy or metric it may be.")
    metric: PythonFile | None = option(
        None, "`file.py:function`, given outputs and samples. Replaces top-1 accuracy; higher is better."
    )
    output: str | None = option(None, "The output that `labels` and `min_cosine` are for.")
    min_cosine: float | None = option(None, "For embeddings: the least mean cosine with the source's.")
    max_arena: Size | None = option(None, "The most working memory that it may need on a microcontroller.")
    probes: bool = option(True, "Also try inputs that are chosen to reach rare faults, such as large ones.")

    def __post_init__(self) -> None:
        if self.metric and self.metric.attribute is None:
            raise UsageError(
                "`metric` names a file but no function in it", hint="write `metrics.py:f1_score`"
            )
        if self.max_error is not None and not 0 <= self.max_error < math.inf:
            raise UsageError(
                f"`max_error` is {self.max_error:g}", hint="write a number from 0 up, such as 0.01"
            )
        if self.min_cosine is not None and not -1 <= self.min_cosine <= 1:
            raise UsageError(f"`min_cosine` is {self.min_cosine:g}", hint="write a cosine, such as 0.99")
        for name in ("min_accuracy", "max_accuracy_drop"):
            limit = getattr(self, name)
            if limit is not None and not (math.isfinite(limit) if self.metric else 0 <= limit <= 1):
                raise UsageError(
                    f"`{name}` is {limit:g}, which is not a fraction from 0 to 1", hint="write 0.01 for 1%"
                )

    @property
    def has_accuracy_limit(self) -> bool:
        return self.min_accuracy is not None or self.max_accuracy_drop is not None

    @property
    def has_quality_limit(self) -> bool:
        return self.has_accuracy_limit or self.max_error is not None or self.min_cosine is not None

    def names(self) -> list[str]:
        """The limits that are set."""
        return [name for name, value in vars(self).items() if is_limit(name) and value is not None]

    def limits(self) -> Check:
        """All but what chooses the samples, for a stage that judges those which another has written."""
        return dataclasses.replace(self, data=None, probes=True)
