"""Files, such as labels and vocabularies, that a model carries as a zip archive at its end."""

from __future__ import annotations

import io
import mmap
import zipfile
import zlib
from collections.abc import Mapping

from modelbuild import BuildError
from modelbuild_tflite.flatbuffer.reading import Model

_SIZE_LIMIT = 2**30
#: An archive ends with this mark, 18 bytes whose last two count those of a comment, and the comment.
_END_MARK, _END_SIZE = b"PK\x05\x06", 22


def packed_files(model: Model) -> dict[str, bytes]:
    """The packed files, by name. `load` reads them and `save` writes them, so change this to change them."""
    files: dict[str, bytes] = model.__dict__.setdefault("packedFiles", {})
    return files


def unpack(content: bytes | bytearray | mmap.mmap, name: str) -> dict[str, bytes]:
    end = content.rfind(_END_MARK, max(len(content) - 2**16 - _END_SIZE, 0))
    comment_size = int.from_bytes(content[end + _END_SIZE - 2 : end + _END_SIZE], "little")
    # Weights can hold the mark by chance, which is all that `zipfile` looks for.
    if end < 0 or end + _END_SIZE + comment_size != len(content):
        return {}
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > _SIZE_LIMIT:
                raise ValueError("they unpack to more than 1 GiB")
            return {member.filename: archive.read(member) for member in archive.infolist()}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise BuildError(
            f"the files packed at the end of {name} cannot be read: {error}",
            hint="copy the model again, or pack its files again",
            code="damaged_model",
        ) from error


def pack(files: Mapping[str, bytes], offset: int = 0) -> bytes:
    """An archive to place `offset` bytes into a file. Apps read it in place, so nothing is compressed."""
    if not files:
        return b""
    stream = io.BytesIO()
    stream.seek(offset)
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return bytes(stream.getbuffer()[offset:])
