"""Users' data as it lies: arrays, functions, tables, and folders of images or audio. See docs/data.md.

These names are cheap to import. `modelbuild_data.toolkit` reads samples, and loads NumPy.
"""

from modelbuild_data.labels import read_labels
from modelbuild_data.planning import PlannedData, plan_data, plan_labels
from modelbuild_data.preprocessing import Preprocessing
from modelbuild_data.reader import Example, Reader, ReadRequest
from modelbuild_data.sample_source import SampleSource

__all__ = [
    "Example",
    "PlannedData",
    "Preprocessing",
    "ReadRequest",
    "Reader",
    "SampleSource",
    "plan_data",
    "plan_labels",
    "read_labels",
]
