"""Errors for the user, and jaxlib's failures as such."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from modelbuild import BuildError
from modelbuild_xla.jaxlib_api import XlaError, ir

_LONGEST_CAUSE = 400


class ArtifactError(BuildError):
    """The files are not an artifact that this release can load."""

    default_code = "bad_artifact"


def cause_of(error: Exception) -> str:
    """The line of a failure that says what is wrong, without its status code or its dump of the IR."""
    if diagnostics := getattr(error, "error_diagnostics", None):
        text = diagnostics[0].message
    else:
        text = re.sub(r"^[A-Z_]+: |<unknown>:0: |loc\(.*?\): |error: ", "", str(error))
    return str(text.strip().partition("\n")[0][:_LONGEST_CAUSE])


@contextmanager
def reporting_xla_errors(
    failure: str, *, hint: str | None = None, code: str = "xla_failed", key: str | None = None
) -> Iterator[None]:
    try:
        yield
    except (XlaError, ir.MLIRError) as error:
        raise BuildError(f"{failure}: {cause_of(error)}", hint=hint, code=code, key=key) from error
