"""The former home of `decode_text`."""

from modelbuild_formats import decode_text as decode

__all__ = ["decode"]
