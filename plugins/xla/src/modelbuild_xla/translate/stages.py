"""One stage for each translation, from the text of the input `model` to the file `RESULT`."""

from __future__ import annotations

from dataclasses import dataclass

from modelbuild import Context, Stage
from modelbuild_formats import decode_text
from modelbuild_tf import ENVIRONMENT
from modelbuild_xla.names import TOOLS
from modelbuild_xla.stages import WITH_TENSORFLOW
from modelbuild_xla.translate.arguments import Argument, GraphPorts

RESULT = "result.txt"


@dataclass(frozen=True)
class Translation(Stage):
    writes = (RESULT,)
    tools = ("tensorflow", *TOOLS)
    environment, preload = ENVIRONMENT, WITH_TENSORFLOW

    #: What errors call the input.
    source: str

    def translate(self, data: bytes) -> str:
        raise NotImplementedError

    def run(self, context: Context) -> None:
        (context.output / RESULT).write_bytes(self.translate(context.input.read_bytes()).encode())


@dataclass(frozen=True)
class ToHloText(Translation):
    """Compile TensorFlow MLIR to HLO text and its trailer."""

    name = "xla.mlir_to_hlo"

    arguments: tuple[Argument, ...]
    tuple_args: bool = False
    return_tuple: bool = False
    via_builder: bool = False

    def translate(self, data: bytes) -> str:
        from modelbuild_xla import hlo
        from modelbuild_xla.translate.legalization import legalize

        module = legalize(decode_text(data), self.arguments, self.source)
        convention = hlo.Convention(self.tuple_args, self.return_tuple, self.via_builder)
        return hlo.convert(module, convention).text(large_constants=True)


@dataclass(frozen=True)
class ToStringAttribute(Translation):
    """Write a module, with its locations, as a string attribute."""

    name = "xla.mlir_to_string"

    local_scope: bool

    def translate(self, data: bytes) -> str:
        from modelbuild_xla.translate.printing import print_module, quote

        return quote(
            print_module(
                decode_text(data), self.source, debug_info=True, local_scope=self.local_scope
            ).rstrip()
        )


@dataclass(frozen=True)
class _ToMlir(Translation):
    debug_info: bool
    local_scope: bool

    def read_module(self, data: bytes) -> str:
        raise NotImplementedError

    def translate(self, data: bytes) -> str:
        from modelbuild_xla.translate.printing import print_module

        module = self.read_module(data)
        return print_module(module, self.source, debug_info=self.debug_info, local_scope=self.local_scope)


@dataclass(frozen=True)
class FromStringAttribute(_ToMlir):
    """Print the module that a string attribute holds."""

    name = "xla.string_to_mlir"

    def read_module(self, data: bytes) -> str:
        from modelbuild_xla.translate.printing import unpack_module

        return unpack_module(decode_text(data), self.source)


@dataclass(frozen=True)
class FromGraphDef(_ToMlir):
    """Print a GraphDef in TensorFlow's executor dialect."""

    name = "xla.graph_to_mlir"

    ports: GraphPorts

    def read_module(self, data: bytes) -> str:
        from modelbuild_xla.translate.graphs import import_graph

        return import_graph(data, self.ports, self.source)
