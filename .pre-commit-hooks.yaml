- id: cvk-guard
  name: cvk-guard check
  description: Judge Kubernetes manifests as the cvk-guard webhook would.
  # A commit may touch only YAML that is no manifest.
  entry: cvk-guard check --allow-empty
  language: python
  types_or: [yaml, json]
  # In one process, so that a workload and its budget are seen together.
  require_serial: true
