"""What a stage that handles a `tflite.model` declares."""

FORMAT = "tflite.model"
MODEL_FILE = "model.tflite"

#: For a stage that uses the toolkit. With these it shares the built-in stages' warm worker.
PRELOAD: tuple[str, ...] = ("numpy", "ai_edge_litert.schema_py_generated", "ai_edge_litert.interpreter")
TOOLS: tuple[str, ...] = ("ai-edge-litert", "flatbuffers", "numpy")
