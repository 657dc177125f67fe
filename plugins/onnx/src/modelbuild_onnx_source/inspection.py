"""What `build inspect` shows of an `onnx.model`."""

from __future__ import annotations

from collections import Counter
from typing import Any

import onnx_ir as ir

from modelbuild_formats import Interface
from modelbuild_onnx_source import files


def describe(model: ir.Model, interface: Interface) -> dict[str, Any]:
    ops = Counter(files.op_name(node) for node in files.nodes(model) if node.op_type != "Constant")
    details = {
        "opsets": ", ".join(f"{domain} {version}".strip() for domain, version in model.opset_imports.items()),
        "producer": f"{model.producer_name or ''} {model.producer_version or ''}".strip(),
        "precision": interface.precision,
    }
    return {
        **{key: interface.to_json()[key] for key in ("signatures", "state", "quantization")},
        "ops": dict(ops.most_common()),
        "sizes": {"weights": sum(tensor.nbytes for tensor in files.tensors(model))},
        "details": {name: fact for name, fact in details.items() if fact},
    }
