"""What a warm worker imports for the stages that use TensorFlow."""

import sys
from importlib import import_module

# TensorFlow's import ends with this one, and does without if it fails. All of Keras would come with it,
# which takes a quarter of the time and serves only Keras files. `import keras` and `tf.keras` still work.
_KERAS = "keras.src.optimizers"

if _KERAS not in sys.modules:
    sys.modules[_KERAS] = None  # type: ignore[assignment]
    try:
        import_module("tensorflow")
    finally:
        del sys.modules[_KERAS]
import_module("modelbuild_tf.toolkit")
