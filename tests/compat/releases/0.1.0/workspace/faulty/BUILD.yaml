defaults: {source: ../dense, backend: tflite, tags: [manual]}

targets:
  too_large: {check: {max_size: 100B}}
  bad_option: {options: {no_such_option: true}}
  stale_costs: {source: ../counter, backend: mlrt, options: {cluster: none, costs: ../costs.json}}
