"""The part of a model that can run here, where there is no Flex delegate and no custom kernel."""

from __future__ import annotations

from typing import Any

from modelbuild_tflite.toolkit import Model, flatbuffer, schema

CONTROL_FLOW = ("WHILE", "IF", "CALL_ONCE", "STABLEHLO_WHILE", "STABLEHLO_CASE", "STABLEHLO_COMPOSITE")


def is_custom(model: Model, op: Any) -> bool:
    opcode = model.operatorCodes[op.opcodeIndex]
    return bool(max(opcode.builtinCode, opcode.deprecatedBuiltinCode) == schema.BuiltinOperator.CUSTOM)


def runnable_part(model: Model) -> Model:
    """The model itself, or a copy without its Flex and custom ops and what depends on them."""
    if not any(is_custom(model, op) for _, op in flatbuffer.operators(model)):
        return model
    model = flatbuffer.clone(model)
    entries = {definition.subgraphIndex for definition in model.signatureDefs}
    bodies = [subgraph for index, subgraph in enumerate(model.subgraphs) if index not in entries]
    bodies_run = not any(is_custom(model, op) for body in bodies for op in body.operators)
    for subgraph in model.subgraphs:
        lost: set[int] = set()
        ops, subgraph.operators = subgraph.operators, []
        for op in ops:
            enters_lost_body = not bodies_run and flatbuffer.op_name(model, op) in CONTROL_FLOW
            if is_custom(model, op) or enters_lost_body or lost.intersection(op.inputs):
                lost.update(op.outputs)
            else:
                subgraph.operators.append(op)
        if lost:  # XNNPACK would not compute a result that leads nowhere.
            subgraph.outputs = [index for op in subgraph.operators for index in op.outputs]
    for definition in model.signatureDefs:
        definition.outputs = []
    flatbuffer.drop_unused_opcodes(model)
    return model
