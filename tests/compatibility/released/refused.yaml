apiVersion: apps/v1
kind: Deployment
metadata: {name: a}
spec:
  selector:
    matchLabels: {app: a}
  template:
    metadata:
      labels: {app: a}
    spec:
      containers:
      - {image: 'flash:a.tar', name: main}
      nodeName: sw-1
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: b}
spec:
  selector:
    matchLabels: {app: b}
  template:
    metadata:
      labels: {app: b}
    spec:
      containers:
      - {image: 'flash:a.tar', name: main}
