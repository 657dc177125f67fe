"""What a stage that handles a `tflite.model` declares."""

FORMAT = "tflite.model"
MODEL_FILE = "model.tflite"
#: Starts the name of each input of the export that is the model as a pass received it.
BEFORE_PASS = "before_pass_"

#: For a stage that uses the toolkit. With these it shares the built-in stages' warm worker.
PRELOAD: tuple[str, ...] = ("numpy", "modelbuild_tflite.toolkit")
TOOLS: tuple[str, ...] = ("ai-edge-litert", "flatbuffers", "numpy")
