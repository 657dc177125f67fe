"""The keys of a PyTorch `source`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from modelbuild import File, PythonFile, UsageError, option
from modelbuild_tf import InputSpec
from modelbuild_torch.errors import needs_module

PT2, WEIGHTS, CODE, HUB = "pt2", "torch_weights", "torch_module", "huggingface"


@dataclass(frozen=True)
class SourceOptions:
    """How to load a source. The import and the reference run have these in common."""

    format: str = option("", "The kind of file; found from its content when absent.")
    module: PythonFile | None = option(
        None, "`file.py:function`, which returns the `nn.Module` that the weights are for."
    )
    weights: File | None = option(None, "Safetensors or a state dict, when `path` is the architecture.")
    inputs: Mapping[str, InputSpec] = option({}, "Shapes, types and constant values of inputs, by name.")
    outputs: tuple[str, ...] = option((), "The outputs to keep, in order. Default: all.")

    def check_keys(self) -> None:
        if self.format == WEIGHTS and self.module is None:
            raise needs_module()
        if self.format == CODE and self.module is None:
            hint = "write `source: {path: net.py, module: net.py:build, weights: weights.pt, inputs: ...}`"
            raise UsageError("the source is Python, and names no `module` in it", hint=hint, key="source")
        if self.format in (PT2, WEIGHTS) and self.weights:
            raise UsageError("`path` has the weights already", hint="remove `weights`", key="source.weights")
        if self.format == PT2 and self.module:
            raise UsageError("a .pt2 needs no `module`", hint="remove it", key="source.module")
        if self.module and self.module.attribute is None:
            cause = "`module` names a file but no function in it"
            raise UsageError(cause, hint="write it like `net.py:build`", key="source.module")
        for name, spec in self.inputs.items():
            if spec.kind != "parameter":
                hint = "register it as a buffer: one that calls write becomes state"
                raise UsageError(f"`{name}` cannot be a resource", hint=hint, key=f"source.inputs.{name}")
