"""The public face: `load`, and signatures that take and give NumPy arrays."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Never

from numpy.typing import ArrayLike, NDArray

from modelbuild import BuildError
from modelbuild_formats import CannotRun, Signature, shape_text
from modelbuild_formats.toolkit import SignatureFunction, by_name
from modelbuild_xla import jaxlib_api
from modelbuild_xla.errors import ArtifactError
from modelbuild_xla.runtime import LoadedArtifact
from modelbuild_xla.serving.artifact import Artifact
from modelbuild_xla.shapes import has_unknown_batch

__all__ = ["ArtifactError", "Model", "load"]


def load(path: str | os.PathLike[str]) -> Model:
    """Load and compile a target's `.hlo.pb` and the files beside it, which are not read again.

    Raises `ArtifactError` if one is missing, damaged or too new, or if this machine cannot run it.
    """
    jaxlib_api.refuse_after_fork()
    return Model(Artifact(Path(path)))


class Model:
    """A loaded artifact. Any number of threads may call it; it shares no state with other models."""

    def __init__(self, artifact: Artifact) -> None:
        self._loaded = loaded = LoadedArtifact(artifact.model, artifact.read_hlo)
        signatures = artifact.model.interface.signatures
        try:
            for signature in signatures:
                loaded.compile(signature.name, loaded.smallest_shapes(signature))
        except CannotRun as reason:
            raise ArtifactError(
                str(reason), hint="run it with a PJRT client that has what it needs"
            ) from None
        #: Callables that take inputs by name, and return a dict of arrays.
        self.signatures = by_name(_Function(loaded, signature) for signature in signatures)

    def reset(self) -> None:
        """Return the variables that calls write to their saved values."""
        self._loaded.reset()


class _Function(SignatureFunction):
    def __init__(self, loaded: LoadedArtifact, signature: Signature) -> None:
        super().__init__(signature)
        self._loaded = loaded
        self._batched = [at for at, tensor in enumerate(signature.inputs) if has_unknown_batch(tensor)]

    def __call__(self, /, *unnamed: Never, **inputs: ArrayLike) -> dict[str, NDArray[Any]]:
        """Raises `TypeError` or `ValueError` for a wrong input."""
        arguments = self.arguments(inputs, unnamed)
        if len(self._batched) > 1 and len({len(arguments[at]) for at in self._batched}) > 1:
            given = (
                f"`{self.inputs[at].name}` has {shape_text(arguments[at].shape)}" for at in self._batched
            )
            raise ValueError(f"the inputs of `{self.name}` share one batch, but {' and '.join(given)}")
        try:
            results = self._loaded.run(self.name, arguments)
        except BuildError as error:
            raise ValueError(error.message) from None
        return {spec.name: value for spec, value in zip(self.outputs, results, strict=True)}
