import subprocess
import sys

from modelbuild_tf import PRELOAD


def test_keras_is_left_out_until_it_is_asked_for():
    script = f"""
import sys, {", ".join(PRELOAD)}
assert "tensorflow" in sys.modules and "keras" not in sys.modules
from tensorflow.keras.optimizers import Adam
assert Adam.__module__.startswith("keras.src.optimizers")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
