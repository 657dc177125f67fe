"""Fixes for known traps, one to a file. Importing this package is cheap; its modules are not."""

STATIC_BATCH = "static_batch"

#: The repairs that writing any `tf.model` may make. A stage that does so lists them in its `repairs`.
GRAPH_REPAIRS = (
    "augmentation", "channels_first", "detection_stand_in", "float8", "float64", "idle_dropout", "idle_seed",
    "int8_matmul", "mixed_float16", "pruning_masks", STATIC_BATCH, "tf1_variables", "training_batch_norm",
    "unset_weights",
)  # fmt: skip
#: Those that only a Keras file may need.
KERAS_REPAIRS = (
    "keras2_config", "keras3_hdf5", "lambda_layers", "old_keras3", "quantized_sublayers", "tfmot_wrappers",
    "unrolled_rnn", "windows_paths",
)  # fmt: skip
