"""The built-in readers. Each imports its library only when it reads."""

from modelbuild_data.readers.audio import AudioReader
from modelbuild_data.readers.images import ImageReader
from modelbuild_data.readers.tables import TableReader

__all__ = ["BUILT_IN", "AudioReader", "ImageReader", "TableReader"]

BUILT_IN = (ImageReader(), AudioReader(), TableReader())
