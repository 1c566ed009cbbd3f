tls:
  mode: certManager
  issuerRef:
    name: cvk-guard
