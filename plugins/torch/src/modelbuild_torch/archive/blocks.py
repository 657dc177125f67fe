"""PyTorch saves a `with torch.no_grad():` block that only updates buffers, but cannot load it again."""

from __future__ import annotations

from typing import Any


def give_blocks_a_result(graph: dict[str, Any]) -> None:
    """Make each block that returns nothing return one of its own inputs, which nothing then uses."""
    for index, node in enumerate(graph["nodes"]):
        for block in (
            given["arg"]["as_graph"]["graph"] for given in node["inputs"] if "as_graph" in given["arg"]
        ):
            give_blocks_a_result(block)
            tensors = [given for given in block["inputs"] if "as_tensor" in given]
            if tensors and not node["outputs"] and ".wrap_with_" in node["target"]:
                name = f"unused_result_{index}"
                block["outputs"], node["outputs"] = tensors[:1], [{"as_tensor": {"name": name}}]
                graph["tensor_values"][name] = block["tensor_values"][tensors[0]["as_tensor"]["name"]]
