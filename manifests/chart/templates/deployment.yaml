apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "cvk-guard.metadata" . | nindent 2 }}
spec:
  replicas: 2
  selector:
    matchLabels:
      {{- include "cvk-guard.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "cvk-guard.labels" . | nindent 8 }}
    spec:
      serviceAccountName: cvk-guard
      nodeSelector: {kubernetes.io/os: linux}
      containers:
        - name: cvk-guard
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          args: [serve, --host=0.0.0.0, --cert-dir=/tls, --policy=/policy/policy.yaml]
          ports:
            - {name: https, containerPort: 8443}
            - {name: health, containerPort: 8080}
          volumeMounts:
            - {name: tls, mountPath: /tls}
            - {name: policy, mountPath: /policy}
      volumes:
        - {name: tls, secret: {secretName: cvk-guard-tls}}
        - {name: policy, configMap: {name: {{ include "cvk-guard.policyConfigMap" . }}}}
