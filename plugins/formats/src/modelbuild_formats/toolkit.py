"""For an importer: finding a model's landmarks, from its graph told in terms that suit every format.
For a runtime that serves from Python: signatures that check and convert their inputs.

This loads NumPy, so import it inside a stage's `run`.
"""

from modelbuild_formats.dataflow.graph import Flow, Role, Step, Wire
from modelbuild_formats.dataflow.tracing import with_landmarks
from modelbuild_formats.signatures import SignatureFunction, by_name

__all__ = ["Flow", "Role", "SignatureFunction", "Step", "Wire", "by_name", "with_landmarks"]
