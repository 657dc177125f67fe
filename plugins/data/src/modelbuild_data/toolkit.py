"""Reading samples in a running stage. Importing this loads NumPy."""

from modelbuild_data.arrays import StoredArray, open_arrays
from modelbuild_data.functions import what_it_raised
from modelbuild_data.reading import read_samples
from modelbuild_data.sample import LABELS, UNNAMED, Sample

__all__ = ["LABELS", "UNNAMED", "Sample", "StoredArray", "open_arrays", "read_samples", "what_it_raised"]
