policy:
  mode: enforce
  scope: {excludeNamespaces: [kube-system, "lab-*"], trustedUsers: [ci]}
  rules: {node-name: {allowOrdinaryNodes: true}}
image: {repository: registry.example.com/cvk-guard, tag: 0.1.0, pullSecrets: [registry]}
replicas: 3
devices: {namespaces: [switches], secretNames: [device], cvkNamespace: cvk-system}
audit: {databaseSecret: audit-db, retention: 400d}
scan: {intervalSeconds: 60, reports: false}
webhook: {timeoutSeconds: 10}
env: [{name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://collector.example.com:4318"}]
networkPolicy: {enabled: true}
serviceMonitor: {enabled: true}
alerts: {enabled: true}
