"""Protos in binary or text form, and the debug information that TensorFlow keeps in one."""

from __future__ import annotations

import re
from pathlib import Path, PureWindowsPath
from typing import Any

from google.protobuf import message, text_format

from modelbuild import BuildError
from modelbuild_formats import decode_text
from modelbuild_tf.diagnosis import damaged
from modelbuild_tf.graph.reading import Locations
from modelbuild_tf.private import GraphDebugInfo

_LIBRARY = re.compile(
    r"[\\/](site-packages|dist-packages|lib[\\/]python[\d.]*|tensorflow[\\/]python)[\\/]|^<"
)


def parse_proto(data: bytes, proto: Any, name: Path | str, is_text: bool) -> Any:
    try:
        if is_text:
            return text_format.Parse(decode_text(data), proto, allow_unknown_extension=True)
        proto.ParseFromString(data)
    except message.DecodeError as error:
        raise damaged(name, f"it is not a whole {proto.DESCRIPTOR.name}") from error
    except text_format.ParseError as error:
        reason = re.sub(r"^\d+:\d+ : ('.*?': )?", "", str(error), flags=re.DOTALL)[:200]
        place = f"{name}:{error.GetLine()}:{error.GetColumn()}" if error.GetLine() else name
        hint = "fix that line, or copy the file again if it is truncated"
        raise BuildError(f"{place}: {reason}", hint=hint, code="proto_syntax") from error
    return proto


def read_locations(path: Path) -> Locations:
    data = path.read_bytes()
    is_text = re.match(r"(?:\s|#[^\n]*\n)*+(files|traces|frames_by_id)\b", decode_text(data[:4096], "ignore"))
    info = parse_proto(data, GraphDebugInfo(), path, bool(is_text))
    traces = dict(info.traces) | {key: info.traces_by_id[id] for key, id in info.name_to_trace_id.items()}
    locations = {}
    for key, trace in traces.items():
        # The older field has the innermost frame first, and the newer one has it last.
        frames = [*trace.file_line_cols, *(info.frames_by_id[id] for id in reversed(trace.frame_id))]
        stack = [
            (info.files[frame.file_index], frame.line)
            for frame in frames
            if frame.file_index < len(info.files)
        ]
        if location := users_frame(stack):
            locations[key if "@" in key else f"{key}@"] = location
    return locations


def users_frame(stack: list[tuple[str, int]]) -> tuple[str, int] | None:
    """The first frame outside installed libraries, with the file's name in place of its path."""
    return next(
        ((PureWindowsPath(file).name, line) for file, line in stack if not _LIBRARY.search(file)), None
    )


def write_locations(locations: Locations, path: Path) -> None:
    info = GraphDebugInfo(files=sorted({file for file, _ in locations.values()}))
    indices = {file: index for index, file in enumerate(info.files)}
    for key, (file, line) in locations.items():
        info.traces[key].file_line_cols.add(file_index=indices[file], line=line)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(info.SerializeToString(deterministic=True))
