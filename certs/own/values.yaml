# Give your CA with it: --set-file tls.caBundle=ca.crt
tls:
  mode: existingSecret
  secretName: cvk-guard-tls
