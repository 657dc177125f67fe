"""Prints docs/onnx-ops.md from the table of ops: `python -m modelbuild_onnx_source.op_reference`."""

from __future__ import annotations

import onnx

from modelbuild_formats import listed
from modelbuild_onnx_source.ops import FAMILIES
from modelbuild_onnx_source.translation.schemas import has_body
from modelbuild_onnx_source.translation.table import OPS, Op

_INTRODUCTION = """\
# ONNX ops

These are the ops that an [ONNX source](onnx.md) may use. `python -m modelbuild_onnx_source.op_reference`
writes this page.

An input under "Must be constant" may also be computed from constants and known shapes."""


def markdown() -> str:
    parts = [_INTRODUCTION]
    for family in FAMILIES:
        ops = {name: each[0] for name, each in sorted(OPS.items()) if each[0].family == family.__name__}
        notes = {name: (_constant_inputs(name, op), op.limits) for name, op in ops.items()}
        parts += [f"## {(family.__doc__ or '').partition('.')[0]}", ", ".join(ops)]
        if rows := [f"| {name} | {' | '.join(note)} |" for name, note in notes.items() if any(note)]:
            parts.append("\n".join(["| Op | Must be constant | Limits |", "|---|---|---|", *rows]))
    others = [each for each in onnx.defs.get_all_schemas() if not each.domain and each.name not in OPS]
    parts += [
        "## Through ONNX's own definitions",
        "ONNX defines these in terms of other ops, whose limits they share.",
        ", ".join(sorted(each.name for each in others if has_body(each))),
        "## Not supported",
        ", ".join(sorted(each.name for each in others if not has_body(each))),
        "Nor are the ops of other domains, such as `ai.onnx.ml`, unless the model defines them as functions.",
    ]
    return "\n\n".join(parts)


def _constant_inputs(name: str, op: Op) -> str:
    inputs = onnx.defs.get_schema(name).inputs if onnx.defs.has(name) else ()
    pairs = zip(inputs, op.signature.parameters, strict=False)
    return listed(given.name for given, parameter in pairs if op.is_plain(parameter))


if __name__ == "__main__":
    print(markdown())
