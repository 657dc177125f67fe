"""What a `tf.model`'s interface says beyond what every format's does."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class TfDetails:
    """Read it with `interface.details_as(TfDetails)`."""

    #: The tags of the source's MetaGraph.
    tags: tuple[str, ...] = ()
    #: The OpDefs of the ops that TensorFlow lacks, as text.
    op_defs: tuple[str, ...] = ()
    #: Also `Interface.aliases`.
    aliases: Mapping[str, str] = field(default_factory=dict)
    #: From an MLIR source: attributes of arguments and results, such as shardings. The keys are the
    #: signature, then `inputs` or `outputs`, then the port, then the attribute.
    port_attributes: Mapping[str, Mapping[str, Mapping[str, Mapping[str, str]]]] = field(default_factory=dict)
