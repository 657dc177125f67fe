"""The folder of `xla.stablehlo`, which `xla.model` adds to: a portable module per signature, and state."""

from __future__ import annotations

import dataclasses
import re
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  Teaches NumPy the names of bfloat16 and the other narrow types.
import numpy as np
from numpy.typing import NDArray

from modelbuild import BuildError
from modelbuild_formats import Interface, Signature, Tensor
from modelbuild_xla import jaxlib_api
from modelbuild_xla.jaxlib_api import Module

STABLEHLO = ".stablehlo.bc"
HLO_PROTO = ".hlo.pb"
STATE = "model.state.npz"


@dataclass(frozen=True)
class Entry:
    """One signature's module.

    Its parameters are the signature's inputs and then `variables`. Its results are the outputs and then
    the new values of `updates`, which are parameters' positions.
    """

    #: A portable artifact, or its file.
    stored: bytes | Path
    variables: tuple[str, ...] = ()
    updates: tuple[int, ...] = ()

    @classmethod
    def of(cls, module: Module, variables: Iterable[str] = (), updates: Iterable[int] = ()) -> Entry:
        """The module is used up."""
        artifact = jaxlib_api.to_portable(module, jaxlib_api.stablehlo.get_current_version())
        return cls(artifact, tuple(variables), tuple(updates))

    def artifact(self) -> bytes:
        return self.stored.read_bytes() if isinstance(self.stored, Path) else self.stored

    def module(self) -> Module:
        """A copy of its own for the caller to edit."""
        return jaxlib_api.from_portable(self.artifact())


@dataclass(frozen=True)
class XlaDetails:
    """What the interface says beyond what every format's does."""

    #: For each signature: its files' `stem`, and its entry's `variables` and `updates`.
    modules: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    #: Whether the source was text that was printed without its large constants.
    elided: bool = False


@dataclass(frozen=True)
class StableHloModel:
    """A portable module for each signature, and the saved state that they share."""

    interface: Interface
    #: By signature. An alias has the entry of its original.
    entries: Mapping[str, Entry]
    #: The saved values of the interface's `state`.
    state: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    @property
    def originals(self) -> list[str]:
        """The signatures that are not another under a second name."""
        return [name for name in self.entries if name not in self.interface.aliases]

    def module(self, signature: str) -> Module:
        """A copy of a signature's module, for the caller to edit."""
        return self.entries[signature].module()

    def with_module(self, signature: str, module: Module) -> StableHloModel:
        """A copy in which a signature and its aliases have this module, which is used up."""
        old, aliases = self.entries[signature], self.interface.aliases
        entry = Entry.of(module, old.variables, old.updates)
        original = aliases.get(signature, signature)
        changed = {name: entry for name in self.entries if aliases.get(name, name) == original}
        return dataclasses.replace(self, entries={**self.entries, **changed})

    def parameters(self, signature: Signature) -> list[Tensor]:
        """What a signature's module takes: its inputs, and then the variables that it uses."""
        state = {tensor.name: tensor for tensor in self.interface.state}
        return [*signature.inputs, *(state[name] for name in self.entries[signature.name].variables)]

    def require_weights(self) -> None:
        """Text without its constants can be inspected, but nothing can be made from it."""
        if self.interface.details_as(XlaDetails).elided:
            raise BuildError(
                "the source's large constants were elided when it was printed, so it has no weights",
                hint="use the .hlo.pb or .stablehlo.bc file, or print it again with its constants",
                code="elided_constants",
            )

    def stems(self) -> dict[str, str]:
        """Each signature's file name, less the suffix. Names differ in more than letter case."""
        # A Keras export gives its one function a second name, which needs no files of its own.
        if len(self.entries) == 1 or self.originals == ["serving_default"]:
            return dict.fromkeys(self.entries, "model")
        stems: dict[str, str] = {}
        for name in self.entries:
            stem = "model." + re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[:80]
            while stem.lower() in map(str.lower, stems.values()):
                stem += "_"
            stems[name] = stem
        return stems

    def write(self, folder: Path) -> None:
        stems = self.stems()
        for stem, entry in {stems[name]: entry for name, entry in self.entries.items()}.items():
            (folder / (stem + STABLEHLO)).write_bytes(entry.artifact())
        layouts = {
            name: {"stem": stems[name], "variables": entry.variables, "updates": entry.updates}
            for name, entry in self.entries.items()
        }
        details = dataclasses.replace(self.interface.details_as(XlaDetails), modules=layouts)
        self.interface.with_details(details).write(folder)
        if self.state:
            _write_state(folder / STATE, self.state)

    @classmethod
    def read(cls, folder: Path) -> StableHloModel:
        interface = Interface.read(folder)
        entries = {
            name: Entry(
                folder / (layout["stem"] + STABLEHLO),
                tuple(layout["variables"]),
                tuple(layout["updates"]),
            )
            for name, layout in interface.details_as(XlaDetails).modules.items()
        }
        if not interface.state:
            return cls(interface, entries)
        with np.load(folder / STATE) as saved:
            state = {tensor.name: saved[tensor.name].astype(tensor.dtype) for tensor in interface.state}
        return cls(interface, entries, state)


def _write_state(path: Path, state: Mapping[str, NDArray[Any]]) -> None:
    # Not np.savez, which takes the arrays' names as keywords beside its own.
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in state.items():
            array = np.asarray(value)
            storable = array if array.dtype.isbuiltin == 1 else array.astype(np.float32)
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, storable, allow_pickle=False)
