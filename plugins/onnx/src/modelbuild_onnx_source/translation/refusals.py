"""What cannot be translated. All of a model's refusals are gathered into one error."""

from __future__ import annotations

from dataclasses import dataclass, field

from modelbuild import BuildError

_MOST_LINES = 40


class Unsupported(Exception):
    """Raised by an op. The text completes a sentence that starts with the op's name."""

    hint = "export the model without it, or end the model before it with `source.outputs`"


class NotConstant(Unsupported):
    hint = "if it is an input of the model, bind it with `value` under `source.inputs`"


class UnknownSize(Unsupported):
    hint = "give the inputs' shapes under `source.inputs`"


class Misfit(Unsupported):
    hint = "check the model, and the shapes under `source.inputs`"


@dataclass
class Refusals:
    #: The names of the nodes that each sentence is about.
    _nodes: dict[str, dict[str, None]] = field(default_factory=dict)
    _hints: dict[str, None] = field(default_factory=dict)

    def add(self, op: str, node: str, reason: Unsupported) -> None:
        self._nodes.setdefault(f"{op} {reason}", {})[node] = None
        self._hints[reason.hint] = None

    def error(self) -> BuildError:
        lines = [f"{sentence} ({_places(list(nodes))})" for sentence, nodes in self._nodes.items()]
        if lines[_MOST_LINES:]:
            lines[_MOST_LINES:] = [f"and {len(lines) - _MOST_LINES} more"]
        return BuildError(
            "\n  ".join(["the ONNX model cannot be converted:", *lines]),
            hint="; ".join(self._hints),
            code="shape_mismatch" if list(self._hints) == [Misfit.hint] else "unsupported_op",
            key="source",
        )


def _places(nodes: list[str]) -> str:
    return f"node `{nodes[0]}`" + (f" and {len(nodes) - 1} more" if nodes[1:] else "")
