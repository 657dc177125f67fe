"""What `build inspect` shows of a model."""

from __future__ import annotations

import json
from collections import Counter
from pathlib import Path

from modelbuild_formats import Interface
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.details import TfliteDetails
from modelbuild_tflite.export.runtime_version import oldest_runtime
from modelbuild_tflite.flatbuffer import Model
from modelbuild_tflite.folder import read_model
from modelbuild_tflite.names import MODEL_FILE


def write_inspection(folder: Path, output: Path) -> None:
    model, interface = read_model(folder), Interface.read(folder)
    weights = _weight_bytes(model)
    details = {
        "min_runtime": str(oldest_runtime(model)),
        "subgraphs": len(model.subgraphs),
        "metadata": ", ".join(flatbuffer.metadata(model)),
        "associated_files": ", ".join(flatbuffer.packed_files(model)),
        "arena_bytes": interface.details_as(TfliteDetails).arena_bytes,
    }
    inspection = {
        **{key: interface.to_json()[key] for key in ("signatures", "state", "quantization")},
        "ops": flatbuffer.op_counts(model),
        "sizes": {**weights, "graph": (folder / MODEL_FILE).stat().st_size - sum(weights.values())},
        "details": {name: value for name, value in details.items() if value},
    }
    (output / "inspection.json").write_text(json.dumps(inspection, indent=1), encoding="utf-8")


def _weight_bytes(model: Model) -> dict[str, int]:
    tensors = (tensor for subgraph in model.subgraphs for tensor in subgraph.tensors)
    dtypes = {
        tensor.buffer: flatbuffer.dtype_name(tensor)
        for tensor in tensors
        if flatbuffer.is_constant(model, tensor)
    }
    sizes: Counter[str] = Counter()
    for buffer, dtype in dtypes.items():
        sizes[f"{dtype} weights"] += len(model.buffers[buffer].data)
    return dict(sizes.most_common())
