"""Rebuilding a Keras Lambda from its bytecode, which is read as data and never run or unmarshalled.

bytes -> `marshalled.Code` -> `opcodes.Instruction`s -> a syntax tree -> calls of `library` functions
"""

from modelbuild_tf.lambdas.errors import Unreadable
from modelbuild_tf.lambdas.rebuilding import Rebuilt, rebuild, rebuild_library_function

__all__ = ["Rebuilt", "Unreadable", "rebuild", "rebuild_library_function"]
