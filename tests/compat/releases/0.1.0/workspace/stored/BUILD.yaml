# The release's own artifacts, as sources.
targets:
  lite: {source: artifacts/lite.tflite, backend: tflite, check: {data: ../test.npz, min_accuracy: 1}}
  bundle: {source: artifacts/served.mlrt, backend: mlrt, check: {data: ../test.npz, min_accuracy: 1}}
  stablehlo: {source: artifacts/compiled.stablehlo.bc, backend: xla}
  hlo: {source: artifacts/compiled.hlo.pb, backend: xla}
  hlo_text: {source: artifacts/compiled.hlo.txt, backend: xla}
