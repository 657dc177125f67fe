"""A target's files in `build-out`. Its report says what they hold, and vouches for them."""

from __future__ import annotations

import hashlib
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild_formats import CommonDetails, Interface, Signature, Tensor
from modelbuild_xla import modules
from modelbuild_xla.errors import ArtifactError
from modelbuild_xla.shapes import has_unknown_batch
from modelbuild_xla.stablehlo_model import HLO_PROTO, STABLEHLO, STATE, Entry, StableHloModel

_REPORT = ".report.json"
_REPORT_VERSION = 1


class Artifact:
    def __init__(self, path: Path) -> None:
        """`path` is any of its files, or what their names start with."""
        self._stem = _find_stem(path)
        report_file = self._file(_REPORT)
        try:
            report = json.loads(_read(report_file))
            if report["version"] > _REPORT_VERSION:
                message = f"{report_file} was written by a later modelbuild"
                raise ArtifactError(message, hint="upgrade modelbuild", code="newer_format")
            if "xla" not in report:
                message = f"{path} was built by the backend `{report['backend']}`"
                raise ArtifactError(message, hint="build the target with `backend: xla`")
            self._digests = {"." + each["suffix"]: each["sha256"] for each in report["artifacts"]}
            self._records: Mapping[str, Any] = report["xla"]["signatures"]
            self.model = self._model(Interface.from_json({"signatures": report["signatures"]}).signatures)
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise _damaged(f"{report_file} cannot be read ({type(error).__name__}: {error})") from None

    def read_hlo(self, signature: str) -> bytes:
        return self._verified(self._suffix(signature, HLO_PROTO))

    def _model(self, signatures: tuple[Signature, ...]) -> StableHloModel:
        firsts: dict[str, str] = {}
        originals = {name: firsts.setdefault(self._suffix(name, HLO_PROTO), name) for name in self._records}
        entries = {each.name: self._entry(each) for each in signatures if originals[each.name] == each.name}
        state = self._state(entries)
        interface = Interface(
            signatures, tuple(Tensor(name, v.dtype.name, v.shape) for name, v in state.items())
        )
        aliases = {name: original for name, original in originals.items() if name != original}
        return StableHloModel(
            interface.with_details(CommonDetails(aliases)),
            {name: entries[original] for name, original in originals.items()},
            state,
        )

    def _entry(self, signature: Signature) -> Entry:
        resources = self._records[signature.name]["resources"]
        names = {each["parameter"]: name for name, each in resources.items()}
        variables = tuple(names[position] for position in sorted(names) if position >= len(signature.inputs))
        written = {
            each["result"]: each["parameter"] for each in resources.values() if each["result"] is not None
        }
        # StableHLO is read only for what HLO lacks: other batches, and the variables' types.
        is_needed = variables or any(map(has_unknown_batch, signature.inputs))
        stored = self._verified(self._suffix(signature.name, STABLEHLO)) if is_needed else b""
        return Entry(stored, variables, tuple(written[result] for result in sorted(written)))

    def _state(self, entries: Mapping[str, Entry]) -> dict[str, NDArray[Any]]:
        dtypes: dict[str, str] = {}
        for entry in (entry for entry in entries.values() if entry.variables):
            module = entry.module()
            types = list(modules.main_of(module).type.inputs)[-len(entry.variables) :]
            dtypes.update(zip(entry.variables, (modules.dtype_of(each).numpy for each in types), strict=True))
        if not dtypes:
            return {}
        with np.load(io.BytesIO(self._verified(STATE.removeprefix("model")))) as saved:
            return {name: saved[name].astype(dtype) for name, dtype in dtypes.items()}

    def _suffix(self, signature: str, ending: str) -> str:
        """With several signatures, a file's suffix starts with a form of the signature's name."""
        (suffix,) = (
            f".{each}" for each in self._records[signature]["suffixes"] if f".{each}".endswith(ending)
        )
        return suffix

    def _verified(self, suffix: str) -> bytes:
        data = _read(self._file(suffix))
        if hashlib.sha256(data).hexdigest() != self._digests.get(suffix):
            raise _damaged(f"{self._file(suffix)} is damaged, or is from another build than its report")
        return data

    def _file(self, suffix: str) -> Path:
        return self._stem.with_name(self._stem.name + suffix)


def _find_stem(path: Path) -> Path:
    parts = path.name.split(".")
    for count in range(len(parts), 0, -1):
        if (path.parent / ((name := ".".join(parts[:count])) + _REPORT)).is_file():
            # With several signatures there is no `<name>.hlo.pb`, but that still names the target.
            if path.name in (name, name + HLO_PROTO) or path.is_file():
                return path.with_name(name)
            break
    if path.is_file():
        raise ArtifactError(
            f"{path} has no {parts[0]}{_REPORT} beside it, which names its signatures",
            hint="copy the report from `build-out` with the target's other files",
        )
    problem = "it is a folder" if path.is_dir() else "there is no such file"
    raise ArtifactError(f"{path} is not an XLA artifact: {problem}", hint="name the target's .hlo.pb file")


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise _damaged(f"cannot read {file}: {error.strerror}") from None


def _damaged(message: str) -> ArtifactError:
    return ArtifactError(message, hint="copy all of the target's files again, or build it again")
