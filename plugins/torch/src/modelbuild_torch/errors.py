"""Refusals that several sources share."""

from __future__ import annotations

import traceback
from pathlib import Path

from modelbuild import BuildError, UsageError
from modelbuild_formats import gist

HOW_TO_EXPORT = """export it where you trust it, and name the .pt2:
  program = torch.export.export(model.eval(), (example_input,))
  torch.export.save(program, "model.pt2")"""


def needs_module() -> UsageError:
    return UsageError(
        "the source holds PyTorch weights, with no architecture",
        hint="name the code that builds the model:\n"
        "  source: {path: FILE, module: net.py:build, inputs: {x: {shape: [1, 3, 224, 224]}}}",
        code="weights_only",
        key="source",
    )


def could_run_code(path: Path | str, cause: str, hint: str = HOW_TO_EXPORT) -> BuildError:
    message = f"{path} {cause}, and is not loaded, because that could run code"
    return BuildError(message, hint=hint, code="unsupported_format", key="source")


def damaged(path: Path, cause: str | Exception) -> BuildError:
    message = f"{path} is truncated or damaged: {gist(cause)}"
    return BuildError(message, hint="copy or download it again", code="truncated_source", key="source")


def described(error: BaseException) -> str:
    """An exception from a model's code, with the last line that is the user's own."""
    frames = traceback.extract_tb(error.__traceback__)
    libraries = ("site-packages", "dist-packages", "modelbuild_torch", "/lib/python", "/modelbuild/api/", "<")
    own = [frame for frame in frames if not any(part in frame.filename for part in libraries)]
    place = f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
    first_paragraph = str(error).strip().partition("\n\n")[0]
    return f"{type(error).__name__}{place}: {gist(first_paragraph, 400)}"
