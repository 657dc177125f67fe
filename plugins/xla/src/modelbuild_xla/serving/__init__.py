"""`modelbuild_xla.load`: a published artifact, run from Python without TensorFlow."""

import os

# As JAX does, before XLA starts and logs every device.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "1")
