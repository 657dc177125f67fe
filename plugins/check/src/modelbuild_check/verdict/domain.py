"""Which made-up calls fall outside what the source accepts, and so prove nothing."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from modelbuild import BuildError
from modelbuild_check.samples.folder import read_batches
from modelbuild_check.verdict.selections import Selections
from modelbuild_check.wording import inputs_text
from modelbuild_formats import Call, CallsHeader, Interface, gist, read_calls


@dataclass
class Domain:
    #: Calls that the source refused, or answered with NaN while it answered others without.
    outside: set[int] = field(default_factory=set)
    #: Why the source ran none of a signature's calls, by signature.
    rejections: dict[str, str] = field(default_factory=dict)
    selections: Selections = field(default_factory=Selections)

    @classmethod
    def of(cls, samples: Path, reference: Path) -> Domain:
        """Raises `BuildError` if the source fails on a sample of the user's."""
        domain, errors = cls(), CallsHeader.read(reference).errors
        stateful, state_is_sound = bool(Interface.read(samples).state), True
        with_nan: dict[int, str] = {}
        ran, ran_clean = set(), set()
        for index, (batch, result) in enumerate(
            zip(read_batches(samples), read_calls(reference), strict=True)
        ):
            signature, error = batch.call.signature, errors.get(str(index))
            if error is not None and batch.is_given:
                raise BuildError(
                    f"the source itself fails on call {index} of the {batch.origin} "
                    f"({inputs_text(batch.call)}): {gist(error)}",
                    hint="give samples that the model accepts",
                    code="run_failed",
                )
            if batch.about:  # A probe, which has rules of its own.
                break
            # A call that only the source abandons leaves the two states apart until the next reset.
            state_is_sound = error is None and (state_is_sound or batch.call.reset or not stateful)
            if not state_is_sound:
                domain.outside.add(index)
                domain.rejections.setdefault(signature, gist(error or "an earlier call failed"))
            elif batch.origin != "nudge":
                ran.add(signature)
                domain.selections.add(batch.call, result)
                # Runtimes differ in what an argmax or a ReLU makes of NaN, so the whole call is suspect.
                if not batch.is_given and _has_nan(result):
                    with_nan[index] = signature
                else:
                    ran_clean.add(signature)
        domain.outside.update(index for index, signature in with_nan.items() if signature in ran_clean)
        domain.rejections = {name: why for name, why in domain.rejections.items() if name not in ran}
        return domain


def _has_nan(result: Call) -> bool:
    return any(tensor.dtype.kind in "fc" and np.isnan(tensor).any() for tensor in result.tensors.values())
