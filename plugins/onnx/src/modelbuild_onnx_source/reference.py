"""The user's file on onnxruntime."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from modelbuild_formats import CannotRun, LoadedModel, gist
from modelbuild_onnx_source import files, folder, ports
from modelbuild_tf import InputSpec

_ONLY_FATAL_LOGS = 4


def load(file: Path, inputs: Mapping[str, InputSpec], outputs: Sequence[str]) -> LoadedModel:
    """The file itself, unless the target binds an input or ends the model elsewhere."""
    if not outputs and all(spec.value is None for spec in inputs.values()):
        return Session(file)
    model, selected = files.read(file), file.parent.with_suffix(".selected")
    ports.select(model, inputs, outputs)
    selected.mkdir()
    folder.save(model, selected)
    return Session(selected / folder.MODEL)


class Session(LoadedModel):
    def __init__(self, model: Path | bytes) -> None:
        options = onnxruntime.SessionOptions()
        # Its optimizer approximates, as when it computes QuantizeLinear pairs in integers.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = _ONLY_FATAL_LOGS
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors have no base of their own.
            raise CannotRun(
                f"onnxruntime cannot load the source: {gist(str(error).partition('failed:')[2] or error)}"
            ) from error

    def call(self, signature: str, inputs: Mapping[str, NDArray[Any]]) -> Mapping[str, NDArray[Any]]:
        feeds = {
            port.name: np.asarray(inputs[port.name], _numpy_type(port.type))
            for port in self._session.get_inputs()
        }
        names = [port.name for port in self._session.get_outputs()]
        return dict(zip(names, self._session.run(names, feeds), strict=True))


def _numpy_type(text: str) -> str:
    name = text.removeprefix("tensor(").removesuffix(")")
    if name == "bfloat16":
        raise CannotRun("onnxruntime takes no bfloat16 inputs from Python")
    return {"float": "float32", "double": "float64"}.get(name, name)
