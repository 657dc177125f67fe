"""Sharding and replication attributes, which XLA's converter silently drops when it cannot read them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from modelbuild import BuildError
from modelbuild_xla import modules
from modelbuild_xla.jaxlib_api import Module, Operation, ir, is_sharding

_SHARDING = "mhlo.sharding"


def check_shardings(module: Module) -> None:
    for place, sharding in _shardings(module):
        if not isinstance(sharding, ir.StringAttr) or not is_sharding(sharding.value_bytes):
            # Worded as by TensorFlow's tool, since FileCheck tests match it.
            text = str(sharding).removeprefix('"').removesuffix('"')
            raise BuildError(
                f"failed to parse {place} '{text}'",
                hint='write a serialized OpSharding, or HLO text such as "{devices=[1,2]0,1}"',
                code="bad_sharding",
            )


def restate_replication(main: Operation) -> None:
    """Say what TensorFlow's attribute says in the one that the converter reads."""
    arguments = modules.argument_attributes(main)
    for attributes in arguments:
        stated = attributes.get("mhlo.is_same_data_across_replicas")
        if stated is not None and str(stated) != "false":
            attributes.setdefault("mhlo.parameter_replication", ir.ArrayAttr.get([ir.BoolAttr.get(True)]))
    modules.set_port_attributes(main, arguments, modules.result_attributes(main))


def remove_shardings(module: Module) -> None:
    """Leave a module for one device, with nothing in it of Shardy's dialect."""
    for op in list(modules.operations(module.operation)):
        is_call = op.name == "stablehlo.custom_call" and op.attributes["call_target_name"].value == "Sharding"
        if is_call or op.name in ("sdy.sharding_constraint", "sdy.reshard", "sdy.mesh"):
            modules.replace(op, op.operands)
            continue
        for name in [name for name in op.attributes if name.startswith("sdy.")]:
            del op.attributes[name]
        if op.name == "func.func":
            with modules.editing(module):
                ports = modules.argument_attributes(op.opview), modules.result_attributes(op.opview)
                modules.set_port_attributes(op, *([{}] * len(side) for side in ports))


def _shardings(module: Module) -> Iterator[tuple[str, Any]]:
    main = modules.main_of(module)
    places = [
        *(
            (f"argument sharding {index}", entry)
            for index, entry in enumerate(modules.argument_attributes(main))
        ),
        *((f"result sharding {index}", entry) for index, entry in enumerate(modules.result_attributes(main))),
        *((f"{op.name} sharding", op.attributes) for op in modules.operations(module.operation)),
    ]
    return ((place, attributes[_SHARDING]) for place, attributes in places if _SHARDING in attributes)
