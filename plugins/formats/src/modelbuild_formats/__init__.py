"""What plugins share: the formats that stages exchange, the shape of a repair, and wording.

See docs/formats.md. Importing this is cheap: NumPy loads when tensors are first read or written.
"""

from modelbuild_formats.calls import Call, CallsHeader, CallWriter, read_calls, read_header
from modelbuild_formats.interface import CommonDetails, Interface, Signature, Tensor
from modelbuild_formats.landmarks import InputLandmarks, Landmarks
from modelbuild_formats.repair import Repair, Repairs
from modelbuild_formats.runner import CannotRun, LoadedModel, ModelRunner
from modelbuild_formats.text import decode_text, open_text
from modelbuild_formats.versioned import read_versioned, write_versioned
from modelbuild_formats.wording import counted, gist, listed, shape_text

__all__ = [
    "Call",
    "CallWriter",
    "CallsHeader",
    "CannotRun",
    "CommonDetails",
    "InputLandmarks",
    "Interface",
    "Landmarks",
    "LoadedModel",
    "ModelRunner",
    "Repair",
    "Repairs",
    "Signature",
    "Tensor",
    "counted",
    "decode_text",
    "gist",
    "listed",
    "open_text",
    "read_calls",
    "read_header",
    "read_versioned",
    "shape_text",
    "write_versioned",
]
