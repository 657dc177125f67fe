version: 1
workspace:
  plugins: [bare.py, dense_only.py]
  ignore: [stored/artifacts]
defaults: {backend: tflite, source: dense, tags: [small]}

targets:
  lite:
    options: {min_runtime: "2.14", metadata: {owner: search}, mlir: true}
    repairs: {softplus_overflow: false}
    check: &gate {data: test.npz, min_accuracy: 0.8, max_accuracy_drop: 0.2, max_size: 64KiB}

  half:
    source: :lite
    quantization: float16
    check: {data: {random: 8, range: [-1, 1]}, max_error: 0.05}

  int8:
    quantization:
      mode: int8
      calibration: {python: "data.py:samples", files: [test.npz]}
      io: {inputs: int8, outputs: uint8}
      per_channel: false
    options: {runtime: micro}
    check: {<<: *gate, metric: "data.py:accuracy"}
    tags: [mcu]

  auto:
    quantization: {mode: auto, modes: [float16, dynamic], max_trials: 4}
    check: {data: test.npz, max_accuracy_drop: 0.1}

  compiled:
    backend: xla
    source: {path: dense, format: saved_model, signatures: [serving_default], inputs: {x: {shape: [1, 16]}}}
    options: {stablehlo_text: true}

  counter_compiled: {source: counter, backend: xla, options: {tuple_args: true, return_tuple: true}}

  served:
    backend: mlrt
    options: &batched {batching: {max_batch_size: 4, allowed_batch_sizes: [1, 4]}}

  costed:
    backend: mlrt
    options: {<<: *batched, costs: costs.json}

  clustered: {backend: mlrt, options: {cluster: dense}, check: false}

  counter_served: {source: counter, backend: mlrt, options: {cluster: none}}

  unchecked:
    backend: bare
    passes: [{bare.stamp: {text: hello}}]
    options: {banner: hello}
