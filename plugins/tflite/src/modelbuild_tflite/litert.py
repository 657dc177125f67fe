"""The LiteRT interpreter. This is the plugin's only use of its private attributes."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray

from modelbuild_formats import CannotRun


class LiteRtInterpreter:
    """LiteRT as an app gets it by default, with the XNNPACK delegate."""

    def __init__(self, model: Path | bytes, threads: int = 1) -> None:
        try:
            self._interpreter = _open(model, OpResolverType.AUTO, threads)
        except ValueError as error:
            raise _missing_kernel(error) or error from None
        self._runners: dict[str, Any] = {}

    def call(self, signature: str, inputs: Mapping[str, NDArray[Any]]) -> Mapping[str, NDArray[Any]]:
        if signature not in self._runners:
            self._runners[signature] = self._interpreter.get_signature_runner(signature)
        runner = self._runners[signature]
        outputs = self._run(runner, inputs)
        if len(outputs) >= 4 and runner._subgraph_index == 0:
            self._clear_unwritten_detections(runner, outputs)
        return outputs

    @functools.cached_property
    def _detections(self) -> list[list[int]]:
        ops = self._interpreter._get_ops_details()
        return [list(op["outputs"]) for op in ops if op["op_name"] == "TFLite_Detection_PostProcess"]

    def _clear_unwritten_detections(self, runner: Any, outputs: Mapping[str, NDArray[Any]]) -> None:
        """The op leaves whatever was in memory in the rows past its count."""
        for *lists, count in self._detections:
            found = {each["index"]: outputs[name] for name, each in runner.get_output_details().items()}
            for index in found.keys() & lists if count in found else ():
                found[index][:, int(found[count][0]) :] = 0

    def _run(self, runner: Any, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        try:
            return dict(runner(**inputs))
        except RuntimeError as error:
            raise _missing_kernel(error) or error from None
        except ValueError as error:
            # The call has ended well, but the Python binding cannot read an output that has no elements.
            if not any(0 in output["shape"] for output in runner.get_output_details().values()):
                raise
            if not re.search("Invalid tensor size|Tensor data is null", str(error)):
                raise
        return {name: self._read(runner, output) for name, output in runner.get_output_details().items()}

    def _read(self, runner: Any, output: Mapping[str, Any]) -> Any:
        if 0 in output["shape"]:
            return np.empty(output["shape"], output["dtype"])
        return self._interpreter.get_tensor(output["index"], runner._subgraph_index)


def loading_fault(model: Path, shapes: Mapping[str, Mapping[str, Sequence[int]]]) -> str | None:
    """Why LiteRT refuses the file, or these signatures at these input shapes. None if it does not."""
    try:
        # A delegate would spend time and memory on repacking the weights.
        interpreter = _open(model, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
        for signature, inputs in shapes.items():
            runner, native = interpreter.get_signature_runner(signature), interpreter._interpreter
            for name, shape in inputs.items():
                sizes = np.array(shape, np.int32)
                native.ResizeInputTensor(runner._inputs[name], sizes, False, runner._subgraph_index)
            native.AllocateTensors(runner._subgraph_index)
    except (ValueError, RuntimeError) as error:
        return None if _missing_kernel(error) else " ".join(str(error).split())
    return None


def _open(model: Path | bytes, resolver: Any, threads: int = 1) -> Any:
    source = {"model_path": str(model)} if isinstance(model, Path) else {"model_content": model}
    return Interpreter(**source, num_threads=threads, experimental_op_resolver_type=resolver)


def _missing_kernel(error: Exception) -> CannotRun | None:
    text = str(error)
    if "Select TensorFlow op" in text or "custom op: Flex" in text:
        return CannotRun("the model has Flex ops, and LiteRT's Python package has no Flex delegate")
    if match := re.search(r"unresolved custom op: (\S+?)\.(\s|See|$)", text):
        return CannotRun(f"LiteRT has no kernel for the custom op {match[1]}")
    return None
