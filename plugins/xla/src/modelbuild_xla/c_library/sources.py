"""A model as C: one file of code, and one of constants that the assembler takes in."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from modelbuild_xla import modules
from modelbuild_xla.c_library.api import Api
from modelbuild_xla.c_library.arrays import Array, Unsupported
from modelbuild_xla.c_library.code import ALIGNMENT, Code
from modelbuild_xla.c_library.ops import RULES
from modelbuild_xla.c_library.translator import Translator
from modelbuild_xla.cleanup import flatten
from modelbuild_xla.convolutions import expand_depthwise
from modelbuild_xla.dialects import to_stablehlo
from modelbuild_xla.jaxlib_api import Module, run_passes
from modelbuild_xla.sharding import remove_shardings
from modelbuild_xla.stablehlo_model import StableHloModel

SOURCE, _CONSTANTS = "model.c", "constants.bin"

_SOURCE = """\
#include "runtime.h"

__asm__(".pushsection .rodata\\n.balign {alignment}\\n.globl constants\\n.hidden constants\\n"
        "constants: .incbin \\"{constants}\\"\\n.popsection");
extern __attribute__((visibility("hidden"))) const char constants[];

{kernels}
#pragma GCC visibility push(default)
#include "model.h"
#pragma GCC visibility pop

#define memory ((char *)model)

void {prefix}_reset({prefix}_model *model) {{
{reset}}}

KERNEL void set_up({prefix}_model *model) {{
{setup}}}

{prefix}_model *{prefix}_create(void) {{
  {prefix}_model *model = cpu_is_supported() ? aligned_alloc({alignment}, {memory}) : NULL;
  if (model) {{
    set_up(model);
    {prefix}_reset(model);
  }}
  return model;
}}

void {prefix}_destroy({prefix}_model *model) {{ free(model); }}
{functions}"""


def write_sources(model: StableHloModel, api: Api, folder: Path) -> int:
    """Returns the bytes of memory that one instance of the model takes. Raises `Unsupported`."""
    code = Code()
    variables = {name: code.variable(value.shape, value.dtype.name) for name, value in model.state.items()}
    for name, variable in variables.items():
        code.write(variable, code.constant(model.state[name]))
    reset = code.statements
    bodies: dict[str, list[str]] = {name: [] for name in model.originals}
    for name, statements in bodies.items():
        with code.writing_to(statements):
            _write_signature(code, model, api, name, variables)

    with (folder / _CONSTANTS).open("wb") as file:
        code.place_constants(file)
    memory, aliases = code.place_buffers(), model.interface.aliases
    functions = (
        f"\n{api.declaration(name)} {{\n{code.text(bodies[aliases.get(name, name)])}}}\n"
        for name in model.entries
    )
    source = _SOURCE.format(
        alignment=ALIGNMENT,
        constants=_CONSTANTS,
        kernels=code.kernels(),
        prefix=api.prefix,
        reset=code.text(reset),
        setup=code.text(code.setup),
        memory=memory,
        functions="".join(functions),
    )
    (folder / SOURCE).write_text(source, encoding="ascii")
    return memory


def _write_signature(
    code: Code, model: StableHloModel, api: Api, name: str, variables: Mapping[str, Array]
) -> None:
    entry, count = model.entries[name], len(model.interface.signature(name).inputs)
    ports = [code.argument(each.name, each.shape, each.tensor.dtype) for each in api.parameters(name)]
    arguments, outputs = [*ports[:count], *(variables[each] for each in entry.variables)], ports[count:]
    if any(position < count for position in entry.updates):
        raise Unsupported("it writes to an input of `kind: resource`")
    module = _in_few_ops(entry.module())
    results = Translator(code, RULES).run(modules.main_of(module).regions[0], arguments)
    # The caller may pass one array as an input and as an output.
    inputs = {array.buffer for array in ports[:count]}
    results = [code.copy(array) if array.buffer in inputs else array for array in results]
    code.replace([*outputs, *(arguments[position] for position in entry.updates)], results)


def _in_few_ops(module: Module) -> Module:
    """With every op that others can stand for replaced by those."""
    remove_shardings(module)
    if any(op.name.startswith("stablehlo.batch_norm") for op in modules.operations(module.operation)):
        run_passes(module, "stablehlo-legalize-to-hlo", "func.func(mhlo-test-unfuse-batch-norm)")
        to_stablehlo(module)
    expansions = (
        "stablehlo-legalize-composite-to-call,chlo-legalize-to-stablehlo,stablehlo-legalize-deprecated-ops"
    )
    run_passes(module, f"func.func({expansions})")
    flatten(module)
    expand_depthwise(module)
    run_passes(module, "canonicalize", "cse")
    return module
