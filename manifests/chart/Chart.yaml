apiVersion: v2
name: cvk-guard
description: Admission webhook that enforces Cisco Virtual Kubelet's placement rules
type: application
version: 0.2.0
appVersion: 0.2.0
# Match conditions, which keep an outage small, are stable from 1.30.
kubeVersion: ">=1.30.0-0"
