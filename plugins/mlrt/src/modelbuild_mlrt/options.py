"""Types and defaults of the backend's `options`."""

from __future__ import annotations

from dataclasses import dataclass

from modelbuild import UsageError, option

#: Handing work to another thread and back takes some 50 µs, which a millisecond of work repays.
DEFAULT_COST_THRESHOLD = 1_000_000
#: The interpreter spends some 30 µs on each op, which shows in a loop whose steps take less than this.
TINY_STEP = 200_000


@dataclass(frozen=True)
class Batching:
    """Joins concurrent calls along the first axis. The keys are those of TensorFlow's BatchFunction."""

    max_batch_size: int = option(32, "The most rows in a batch. A larger request is split.")
    batch_timeout_micros: int = option(1000, "How long a batch that is not full waits for more requests.")
    num_batch_threads: int = option(1, "How many batches can run at once.")
    max_enqueued_batches: int = option(100, "How many batches can wait. A call that finds no room fails.")
    allowed_batch_sizes: tuple[int, ...] = option((), "Pad each batch to the next of these sizes.")

    def __post_init__(self) -> None:
        for name in ("max_batch_size", "num_batch_threads", "max_enqueued_batches"):
            if not 1 <= getattr(self, name) < 2**31:
                raise UsageError(f"`{name}` must be from 1 to {2**31 - 1}, not {getattr(self, name)}")
        if not 0 <= self.batch_timeout_micros < 2**31:
            raise UsageError(f"`batch_timeout_micros` must be from 0 to {2**31 - 1}")
        sizes = list(self.allowed_batch_sizes)
        if sizes and (sizes != sorted(set(sizes)) or sizes[0] < 1 or sizes[-1] != self.max_batch_size):
            raise UsageError(
                f"`allowed_batch_sizes` must rise, and end at `max_batch_size` ({self.max_batch_size})",
                hint="for example, `max_batch_size: 32` and `allowed_batch_sizes: [4, 16, 32]`",
            )
