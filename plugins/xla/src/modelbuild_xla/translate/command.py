"""The command line."""

from __future__ import annotations

import argparse
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from modelbuild import BuildError, Command, File, Session, UsageError, print_json
from modelbuild_xla.translate.arguments import GraphPorts, parse_arguments, parse_shapes
from modelbuild_xla.translate.stages import (
    RESULT,
    FromGraphDef,
    FromStringAttribute,
    ToHloText,
    ToStringAttribute,
    Translation,
)

_TRANSLATIONS = {
    "mlir-tf-to-hlo-text": "TensorFlow MLIR to HLO text",
    "mlir-tf-to-hlo-text-via-builder": "the same, with no tuples and no aliasing",
    "mlir-tf-graph-to-hlo-text": "an executor graph, given each argument's dtype, to HLO text",
    "mlir-tf-str-attr-to-mlir": "a string attribute to the module that it holds",
    "mlir-tf-mlir-to-str-attr": "a module to a string attribute",
    "graphdef-to-mlir": "a GraphDef, text or binary, to an executor graph",
}
_LISTS = {
    "tf-input-shapes": "the arguments' shapes, as in 2,3:4; an empty entry is a scalar",
    "tf-input-data-types": "their dtypes, as in DT_FLOAT,DT_INT32",
    "tf-xla-input-types": "their kinds, each `parameter` or `resource`",
    "tf-input-arrays": "the nodes of a GraphDef that are its inputs",
    "tf-output-arrays": "the tensors of a GraphDef that are its outputs",
    "tf-control-output-arrays": "the nodes of a GraphDef to run for their effects",
}
_SWITCHES = {
    "tf-graph-as-function": "a GraphDef's _Arg and _Retval nodes are its inputs and outputs",
    "tf-xla-emit-use-tuple-args": "the entry computation takes one tuple",
    "tf-xla-emit-return-tuple": "it returns a tuple even for one result",
    "mlir-print-debuginfo": "print locations",
    "mlir-print-local-scope": "print them in place, with no aliases",
    # Scripts for TensorFlow's tool pass this. Shapes are inferred when a graph is compiled.
    "tf-enable-shape-inference-on-import": argparse.SUPPRESS,
}


class Translate(Command):
    """Translate between TensorFlow MLIR and HLO text.

    It takes the flags of TensorFlow's tf-mlir-translate, with one dash or two, and needs no workspace.
    """

    name = "translate"
    example = "build translate -mlir-tf-to-hlo-text -tf-input-shapes=2,3:3,4 model.mlir"

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("input", nargs="?", default="-", metavar="FILE", help="the input; default: stdin")
        parser.add_argument(
            "-o", dest="output", default="-", metavar="FILE", help="the output; default: stdout"
        )
        translations = parser.add_argument_group("translations").add_mutually_exclusive_group()
        for name, summary in _TRANSLATIONS.items():
            translations.add_argument(
                *_dashed(name), dest="translation", action="store_const", const=name, help=summary
            )
        flags: Any = parser.add_argument_group("flags of translations")
        for name, summary in _LISTS.items():
            flags.add_argument(*_dashed(name), default="", metavar="LIST", help=summary)
        for name, summary in _SWITCHES.items():
            switch = flags.add_argument(*_dashed(name), action="store_true", help=summary)
            for words, action in ((("true", "1"), "store_true"), (("false", "0"), "store_false")):
                spellings = [flag for word in words for flag in _dashed(f"{name}={word}")]
                flags.add_argument(*spellings, dest=switch.dest, action=action, help=argparse.SUPPRESS)

    def run(self, session: Session, arguments: argparse.Namespace) -> int:
        stage = _stage(arguments)
        with tempfile.TemporaryDirectory() as scratch:
            result = session.run(stage, model=File(_input_file(arguments.input, Path(scratch)))) / RESULT
        if arguments.output != "-":
            _write(result, Path(arguments.output))
        if arguments.json:
            answer = (
                {"text": result.read_text("utf-8")}
                if arguments.output == "-"
                else {"output": arguments.output}
            )
            print_json({"ok": True, **answer})
        elif arguments.output == "-":
            with result.open("rb") as text:
                shutil.copyfileobj(text, sys.stdout.buffer)
        return 0


def _dashed(name: str) -> tuple[str, str]:
    return f"-{name}", f"--{name}"


def _stage(flags: argparse.Namespace) -> Translation:
    source = "<stdin>" if flags.input == "-" else flags.input
    printing = flags.mlir_print_debuginfo, flags.mlir_print_local_scope
    match flags.translation:
        case None:
            raise UsageError("no translation was chosen", hint="pass one of -" + ", -".join(_TRANSLATIONS))
        case "mlir-tf-mlir-to-str-attr":
            return ToStringAttribute(source, flags.mlir_print_local_scope)
        case "mlir-tf-str-attr-to-mlir":
            return FromStringAttribute(source, *printing)
        case "graphdef-to-mlir":
            ports = GraphPorts(
                as_function=flags.tf_graph_as_function,
                inputs=_names(flags.tf_input_arrays),
                shapes=tuple(parse_shapes(flags.tf_input_shapes)),
                dtypes=_names(flags.tf_input_data_types),
                results=_names(flags.tf_output_arrays),
                control_outputs=_names(flags.tf_control_output_arrays),
            )
            return FromGraphDef(source, *printing, ports)
    lists = flags.tf_input_shapes, flags.tf_input_data_types, flags.tf_xla_input_types
    arguments = parse_arguments(*lists, typed=flags.translation == "mlir-tf-graph-to-hlo-text")
    if flags.translation == "mlir-tf-to-hlo-text-via-builder":
        return ToHloText(source, arguments, via_builder=True)
    return ToHloText(source, arguments, flags.tf_xla_emit_use_tuple_args, flags.tf_xla_emit_return_tuple)


def _names(flag: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in flag.split(",") if name.strip())


def _input_file(name: str, scratch: Path) -> Path:
    """A regular file with the input, which may come from a pipe."""
    if name != "-" and Path(name).is_file():
        return Path(name).absolute()
    copy = scratch / "input"
    try:
        copy.write_bytes(sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes())
    except OSError as error:
        raise UsageError(
            f"cannot read {name}: {error.strerror}", hint="name a file, or `-` for stdin"
        ) from error
    return copy


def _write(result: Path, output: Path) -> None:
    try:
        with result.open("rb") as text, output.open("wb") as file:
            shutil.copyfileobj(text, file)
    except OSError as error:
        raise BuildError(f"cannot write {output}: {error.strerror}", hint="give -o another path") from error
