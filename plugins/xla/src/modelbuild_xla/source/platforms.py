"""A JAX export for several platforms takes the index of one. TFLite and MLRT run the CPU's."""

from __future__ import annotations

from pathlib import Path

from modelbuild import BuildError
from modelbuild_formats import Interface
from modelbuild_tf import InputSpec
from modelbuild_xla.source.recognition import find_jax_platforms
from modelbuild_xla.source.settings import Ports

_INDEX = "_platform_index"


def with_cpu_chosen(ports: Ports, path: Path) -> Ports:
    """Bind the index, if the file lists its platforms and the target says nothing of it."""
    if _INDEX in ports.inputs or not path.is_file():
        return ports
    with path.open("rb") as file:
        platforms = find_jax_platforms(file)
    if len(platforms) < 2 or b"cpu" not in platforms:
        return ports
    return Ports({**ports.inputs, _INDEX: InputSpec(value=platforms.index(b"cpu"))}, ports.outputs)


def require_platform(interface: Interface) -> None:
    if any(tensor.name == _INDEX for signature in interface.signatures for tensor in signature.inputs):
        raise BuildError(
            "the module was exported for several platforms, and this backend needs one",
            hint="add this under `source`, with the position of the platform in the export's list for N: "
            f"inputs: {{{_INDEX}: {{value: N}}}}",
            code="several_platforms",
            key="source",
        )
