"""What TensorFlow's errors say, without their stack traces."""

from __future__ import annotations

from modelbuild_formats import gist

_PREAMBLES = ("Graph execution error", "Detected at node", "Node:", "Original stack trace", "<stack traces")


def cause(error: BaseException, limit: int = 300) -> str:
    """The start of an error's own message, on one line."""
    text = str(getattr(error, "message", error))
    if text.startswith("Graph execution error"):
        # The cause stands between the Python stack of the node and that of the call.
        lines = (line for line in text.splitlines() if line[:1].strip() and not line.startswith(_PREAMBLES))
        text = next(lines, text)
    return gist(text, limit) or type(error).__name__
