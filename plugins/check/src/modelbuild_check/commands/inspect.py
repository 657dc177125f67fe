"""`build inspect`: what a model is made of."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modelbuild import Command, Output, Plan, Session, print_json, printable, size_text
from modelbuild_check.commands.targets import build_one, failure_json, is_label
from modelbuild_check.commands.terminal import print_table
from modelbuild_check.sizes import bytes_on_disk
from modelbuild_formats import counted, shape_text

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace


class InspectCommand(Command):
    """Show a model's format, signatures, ops, sizes and quantization.

    It takes any source or artifact, with no workspace needed, or a label, which it builds first.
    """

    name = "inspect"
    example = "build inspect model.tflite"
    builds = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("model", metavar="FILE_OR_LABEL", help="a model's file or folder, or a target")

    def run(self, session: Session, arguments: Namespace) -> int:
        if is_label(arguments.model):
            facts: dict[str, Any] = {}
            result, folder = build_one(session, arguments.model, lambda plan: _plan_inspection(plan, facts))
            if result.exit_code:
                if arguments.json:
                    print_json(failure_json(result))
                return result.exit_code
            report = result.targets[-1].report
            facts |= {"size": report.get("size"), "signatures": report.get("signatures", [])}
        else:
            path = Path(arguments.model)
            folder, facts = session.inspect(path), {"size": bytes_on_disk(path)}
        if folder:
            facts |= json.loads((folder / "inspection.json").read_bytes())
        if arguments.json:
            print_json({"ok": True, "model": arguments.model, **facts})
        else:
            _show(arguments.model, facts)
        return 0


def _plan_inspection(plan: Plan, facts: dict[str, Any]) -> Output | None:
    facts["format"] = plan.model.format.removesuffix(".model")
    return plan.inspect(plan.model)


def _show(model: str, facts: Mapping[str, Any]) -> None:
    overview = {
        "model": model,
        "format": facts.get("format"),
        "size": facts.get("size") and size_text(facts["size"]),
        "quantization": facts.get("quantization") or "none",
        **facts.get("details", {}),
    }
    print_table([name.replace("_", " "), _text(value)] for name, value in overview.items() if _text(value))
    for signature in facts.get("signatures", ()):
        rows = [
            [side.removesuffix("s"), *_tensor_row(tensor)]
            for side in ("inputs", "outputs")
            for tensor in signature[side]
        ]
        print_table(rows, title=f"signature {signature['name']}")
    print_table(map(_tensor_row, facts.get("state", ())), title="state")
    sizes = facts.get("sizes", {})
    print_table(([part, size_text(size)] for part, size in sizes.items()), title="sizes", right={1})
    ops = sorted(facts.get("ops", {}).items(), key=lambda op: (-op[1], op[0]))
    title = f"{counted(sum(count for _, count in ops), 'op')} of {counted(len(ops), 'kind')}"
    print_table(([f"{count:,}", name] for name, count in ops), title=title, right={0})
    if listing := facts.get("listing"):
        print("\n" + printable(listing.rstrip()))


def _tensor_row(tensor: Mapping[str, Any]) -> list[str]:
    scale = tensor.get("scale")
    quantization = "" if scale is None else f"scale {scale:.6g}, zero point {tensor.get('zero_point') or 0}"
    return [tensor["name"], tensor["dtype"], shape_text(tensor.get("shape")), quantization]


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_text(item)}" for name, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)
