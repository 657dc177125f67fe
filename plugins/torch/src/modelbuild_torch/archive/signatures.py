"""A program's nested arguments and results, flattened so that loading it needs none of their classes."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from modelbuild_torch.port_names import Place, input_names, output_names

_LEAF: dict[str, Any] = {"type": None, "context": None, "children_spec": []}


@dataclass(frozen=True)
class PortNames:
    """Of the tensors among the flat arguments and results, in order."""

    inputs: Sequence[str]
    outputs: Sequence[str]


def take_signature(module: dict[str, Any]) -> tuple[PortNames, list[dict[str, Any]]]:
    """Remove a graph module's call graph. Give its ports' names, and a call graph of plain tuples."""
    signature = module.pop("module_call_graph")[0]["signature"]
    module["treespec_namedtuple_fields"] = {}
    positional, keywords = json.loads(signature["in_spec"])[1]["children_spec"]
    names = dict[str | int, str](enumerate(signature.get("forward_arg_names") or ()))
    arguments = [(names.get(index, f"arg{index}"), *rest) for index, *rest in _places(positional)]
    arguments += [(str(name), *rest) for name, *rest in _places(keywords)]
    results = list(_places(json.loads(signature["out_spec"])[1]))

    specs = module["signature"]
    given = [spec for spec in specs["input_specs"] if spec.keys() & {"user_input", "constant_input"}]
    returned = [spec["user_output"]["arg"] for spec in specs["output_specs"] if "user_output" in spec]
    ports = PortNames(
        input_names(place for place, spec in zip(arguments, given, strict=True) if _is_tensor(spec)),
        output_names([place for place, arg in zip(results, returned, strict=True) if "as_tensor" in arg]),
    )
    no_keywords = {"type": "builtins.dict", "context": "[]", "children_spec": []}
    flat = {
        "inputs": [],
        "outputs": [],
        "in_spec": json.dumps([1, _tuple([_tuple([_LEAF] * len(arguments)), no_keywords])]),
        "out_spec": json.dumps([1, _tuple([_LEAF] * len(results))]),
        "forward_arg_names": [f"argument_{index}" for index in range(len(arguments))],
    }
    return ports, [{"fqn": "", "signature": flat}]


def _is_tensor(spec: dict[str, Any]) -> bool:
    return "as_tensor" in spec.get("user_input", {}).get("arg", ())


def _tuple(children: list[dict[str, Any]]) -> dict[str, Any]:
    return {"type": "builtins.tuple", "context": "null", "children_spec": children}


def _places(tree: dict[str, Any]) -> Iterator[Place]:
    if tree["type"] is None:
        yield ()
        return
    for step, child in zip(_steps(tree), tree["children_spec"], strict=True):
        yield from ((step, *rest) for rest in _places(child))


def _steps(tree: dict[str, Any]) -> Sequence[str | int]:
    """A dict, a `ModelOutput` and a dataclass list their keys. Others have positions."""
    context, count = tree["context"], len(tree["children_spec"])
    if isinstance(context, dict):
        context = context.get("dict_context")
    elif isinstance(context, str) and context.startswith("["):
        context = json.loads(context)
    if isinstance(context, list) and context and isinstance(context[0], list):
        context = context[0]
    return list(map(str, context)) if isinstance(context, list) and len(context) == count else range(count)
