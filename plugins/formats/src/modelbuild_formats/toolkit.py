"""For an importer: finding a model's landmarks, from its graph told in terms that suit every format.

This loads NumPy, so import it inside a stage's `run`.
"""

from modelbuild_formats.dataflow.graph import Flow, Role, Step, Wire
from modelbuild_formats.dataflow.tracing import with_landmarks

__all__ = ["Flow", "Role", "Step", "Wire", "with_landmarks"]
