"""Loops and branches."""

from __future__ import annotations

from collections.abc import Sequence

from modelbuild_xla.c_library.arrays import Array
from modelbuild_xla.c_library.translator import Rule, Translator, dtype_of, shape_of
from modelbuild_xla.jaxlib_api import Operation


def _while(translator: Translator, op: Operation, *initial: Array) -> Sequence[Array]:
    code, (condition, body) = translator.code, op.regions
    arguments, returned = list(body.blocks[0].arguments), list(body.blocks[0].operations[-1].operands)
    changing = [at for at, argument in enumerate(arguments) if returned[at] != argument]
    carried = [code.copy(array) if at in changing else code.cheap(array) for at, array in enumerate(initial)]
    translator.overwritable.update(arguments[at] for at in changing if len(list(arguments[at].uses)) == 1)
    with code.repeating():
        (again,) = translator.run(condition, carried)
        code.statement(f"if (!{again.at(())}) break;")
        following = translator.run(body, carried)
        code.replace([carried[at] for at in changing], [following[at] for at in changing])
    return carried


def _branch(translator: Translator, op: Operation, choice: Array) -> Sequence[Array]:
    """An index that is out of range chooses the last branch."""
    code, chosen = translator.code, translator.code.cheap(choice).at(())
    results = [code.scratch(shape_of(value), dtype_of(value)) for value in op.results]
    for number, region in enumerate(op.regions):
        test = chosen if op.name == "stablehlo.if" else f"{chosen} == {number}"
        code.statement("else " * (number > 0) + f"if ({test}) " * (number < len(op.regions) - 1) + "{")
        for result, array in zip(results, translator.run(region, []), strict=True):
            code.write(result, array)
        code.statement("}")
    return results


RULES: dict[str, Rule] = {"case": _branch, "if": _branch, "while": _while}
