"""Names of files that planning selects from a stage's folder."""

INTERFACE = "interface.json"
HEADER = "header.json"
#: In samples: the calls that only a float model has to answer.
FLOAT_ONLY = "float_only.json"
#: In samples: the calls that only show how far rounding moves the model that another is compared with.
REFERENCE_ONLY = "reference_only.json"
#: A stage that keeps the model's format and lists this in `writes` is the target's quantizer.
LAYERS = "layers.json"
