"""What later stages may need of a `tf.model`. Importing this is cheap."""

from __future__ import annotations

from dataclasses import dataclass

from modelbuild import option


@dataclass(frozen=True)
class Needs:
    """A stage that writes a `tf.model` inherits these fields, and the planner fills them in."""

    static_batch: bool = option(False, "Pin an unknown batch to 1.", internal=True)
    static_loops: bool = option(False, "Pin an unknown batch to 1 if a loop needs that.", internal=True)
    no_loops: bool = option(False, "Unroll Keras RNNs.", internal=True)
    float32: bool = option(False, "Compute in float32, and in no type that TFLite lacks.", internal=True)
    float32_ports: bool = option(
        False, "With `float32`, change float64 inputs and outputs too.", internal=True
    )
