"""Writing the vetted copy of a `.pt2`. Equal programs give equal bytes."""

from __future__ import annotations

import io
import json
import re
import shutil
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import torch

from modelbuild import BuildError
from modelbuild_formats import listed
from modelbuild_torch.archive.blocks import give_blocks_a_result
from modelbuild_torch.archive.signatures import PortNames, take_signature
from modelbuild_torch.archive.vetting import Refused, UnknownOperators, require_attribute_path, vetted
from modelbuild_torch.errors import could_run_code, damaged
from modelbuild_torch.sources.weights import unpickle_tensors

MOST_PROGRAM_BYTES = 256 * 2**20
#: PyTorch does not compress, so an archive that grows by more than this was not written by it.
MOST_GROWTH_BYTES = 2**30
_FIXED = {
    "archive_format": "pt2",
    "archive_version": "0",
    ".data/version": "6\n",
    "byteorder": "little",
    # The example inputs are a pickle, and nothing needs them.
    "data/sample_inputs/model.pt": "",
}
# PyTorch 2.7 and earlier had these entries, in no folder.
_OLD_PROGRAM = "serialized_exported_program.json"
_OLD_TENSORS = {"weights": "serialized_state_dict.pt", "constants": "serialized_constants.pt"}
_EXPORT_AGAIN = (
    "export the model again with `torch.export.save`, of plain tensors and PyTorch's own operators"
)


def copy_vetted(path: Path, destination: Path, shown_as: Path | str) -> PortNames:
    """The copy takes and gives flat tuples, whose tensors have the names that are returned."""
    try:
        with zipfile.ZipFile(path) as source, zipfile.ZipFile(destination, "w") as copy:
            if sum(entry.file_size for entry in source.infolist()) > path.stat().st_size + MOST_GROWTH_BYTES:
                raise _too_large(
                    shown_as, f"unpacks to over {MOST_GROWTH_BYTES >> 30} GiB more than its size"
                )
            return _Copier(source, copy, shown_as).run()
    except Refused as refusal:
        raise could_run_code(shown_as, str(refusal), _EXPORT_AGAIN) from None
    except UnknownOperators as unknown:
        hint = "write those steps with PyTorch's own operators, and export the model again"
        if all(name.startswith("torch.ops.torchvision.") for name in unknown.args):
            hint = f"install the torchvision that goes with torch {torch.__version__}"
        raise BuildError(
            f"{shown_as} calls {listed(unknown.args)}, which are not operators on tensors that PyTorch ships",
            hint=hint,
            code="unsupported_op",
            key="source",
        ) from None
    # JSON of another form than PyTorch's raises any of the last four.
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
    ) as error:
        raise damaged(path, f"{type(error).__name__}: {error}") from error


class _Copier:
    def __init__(self, source: zipfile.ZipFile, copy: zipfile.ZipFile, shown_as: Path | str) -> None:
        self._source, self._copy, self._shown_as = source, copy, shown_as
        self._entries = {name.partition("/")[2] or name: name for name in source.namelist()}

    def run(self) -> PortNames:
        entry = self._program_entry()
        program = self._read_json(entry)
        ports, call_graph = take_signature(program["graph_module"])
        program = vetted({**program, "guards_code": []})
        program["graph_module"]["module_call_graph"] = call_graph
        give_blocks_a_result(program["graph_module"]["graph"])
        for name, text in {**_FIXED, "models/model.json": json.dumps(program)}.items():
            self._write(name, io.BytesIO(text.encode()))
        for kind in ("weights", "constants"):
            name = Path(entry).stem
            if (config := f"data/{kind}/{name}_{kind}_config.json") in self._entries:
                self._copy_raw_tensors(kind, self._read_json(config)["config"])
            else:
                self._copy_pickled_tensors(
                    kind, _OLD_TENSORS[kind] if entry == _OLD_PROGRAM else f"data/{kind}/{name}.pt"
                )
        return ports

    def _program_entry(self) -> str:
        found = [
            name
            for name in self._entries
            if re.fullmatch(r"models/[^/]+\.json", name) or name == _OLD_PROGRAM
        ]
        if not found and any(name.startswith("data/aotinductor/") for name in self._entries):
            raise Refused("holds only libraries that AOTInductor compiled")
        if len(found) != 1:
            message = f"{self._shown_as} holds {len(found)} programs, where one is needed"
            raise BuildError(message, hint=_EXPORT_AGAIN, code="unsupported_format", key="source")
        return found[0]

    def _copy_raw_tensors(self, kind: str, config: dict[str, Any]) -> None:
        for name, payload in config.items():
            require_attribute_path(name)
            if payload["use_pickle"] or not re.fullmatch(r"(weight|tensor)_\d+", payload["path_name"]):
                raise Refused(f"holds `{name}` as a pickle")
        text = json.dumps({"config": {name: vetted(payload) for name, payload in config.items()}})
        self._write(f"data/{kind}/model_{kind}_config.json", io.BytesIO(text.encode()))
        for file in dict.fromkeys(f"data/{kind}/{payload['path_name']}" for payload in config.values()):
            with self._source.open(self._entries[file]) as content:
                self._write(file, content)

    def _copy_pickled_tensors(self, kind: str, entry: str) -> None:
        """Older releases pickled a dict of tensors. The copy is pickled here, of nothing but those."""
        content = self._source.read(self._entries[entry])
        tensors = unpickle_tensors(io.BytesIO(content), self._shown_as) if content else {}
        for name, tensor in tensors.items():
            require_attribute_path(name)
            if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
                raise Refused(f"holds `{name}` as a pickle")
        torch.save(dict(tensors), buffer := io.BytesIO())
        self._write(f"data/{kind}/model.pt", io.BytesIO(buffer.getvalue()))

    def _read_json(self, entry: str) -> Any:
        if self._source.getinfo(self._entries[entry]).file_size > MOST_PROGRAM_BYTES:
            raise _too_large(self._shown_as, f"has a graph of over {MOST_PROGRAM_BYTES >> 20} MiB")
        return json.loads(self._source.read(self._entries[entry]))

    def _write(self, name: str, content: IO[bytes]) -> None:
        with self._copy.open(zipfile.ZipInfo(f"model/{name}"), "w", force_zip64=True) as entry:
            shutil.copyfileobj(content, entry, 2**20)


def _too_large(path: Path | str, cause: str) -> BuildError:
    return BuildError(f"{path} {cause}", hint=_EXPORT_AGAIN, code="too_large", key="source")
