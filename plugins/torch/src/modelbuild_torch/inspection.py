"""What `build inspect` shows of a `torch.program`. Its JSON has all that, so PyTorch is not needed."""

from __future__ import annotations

import json
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from modelbuild_formats import Interface


def inspect(folder: Path) -> dict[str, Any]:
    with zipfile.ZipFile(folder / "model.pt2") as archive:
        program = json.loads(archive.read("model/models/model.json"))
        tensors = [entry for entry in archive.infolist() if entry.filename.startswith("model/data/")]
    interface = Interface.read(folder).to_json()
    return {
        "signatures": interface["signatures"],
        "state": interface["state"],
        "ops": Counter(_operators(program["graph_module"]["graph"])),
        "sizes": {
            "weights": sum(entry.file_size for entry in tensors if not entry.filename.endswith(".json"))
        },
        "details": {"torch_version": program.get("torch_version")},
    }


def _operators(graph: dict[str, Any]) -> Iterator[str]:
    for node in graph["nodes"]:
        yield ".".join(node["target"].removeprefix("torch.ops.").split(".")[:2])
        for given in node["inputs"]:
            if inner := given["arg"].get("as_graph"):
                yield from _operators(inner["graph"])
