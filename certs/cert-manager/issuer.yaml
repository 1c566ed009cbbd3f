# A private CA for cvk-guard, for clusters that have no issuer to use instead.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: cvk-guard-self-signed
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: cvk-guard-ca
spec:
  isCA: true
  commonName: cvk-guard CA
  secretName: cvk-guard-ca
  duration: 87600h
  privateKey:
    algorithm: ECDSA
    # With the same key, a renewed CA still vouches for the certificate that replicas serve.
    rotationPolicy: Never
  issuerRef:
    name: cvk-guard-self-signed
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: cvk-guard
spec:
  ca:
    secretName: cvk-guard-ca
