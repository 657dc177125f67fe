"""The former home of these names."""

from modelbuild_formats import listed
from modelbuild_tf.errors import cause

__all__ = ["cause", "listed"]
