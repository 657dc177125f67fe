"""One way in which an artifact falls short."""

from __future__ import annotations

from dataclasses import dataclass

from modelbuild_check.settings import is_limit


@dataclass(frozen=True)
class Failure:
    #: `mismatch`, `not_finite`, `collapse`, `rounding`, `probe`, `ruined`, or the name of a limit.
    kind: str
    message: str
    #: Whether a stage before or after the quantizer made this fault.
    beside_quantizer: bool = False

    @property
    def key(self) -> str | None:
        """The target key that sets the limit, if one does."""
        return f"check.{self.kind}" if is_limit(self.kind) else None
