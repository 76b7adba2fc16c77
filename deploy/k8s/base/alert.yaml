apiVersion: apps/v1
kind: Deployment
metadata:
  name: alert
  labels: {app.kubernetes.io/component: alert}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: alert}
  template:
    metadata:
      labels: {app.kubernetes.io/component: alert}
    spec:
      containers:
        - name: craterlog
          args: [run, alert]
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: craterlog-alert, optional: true}
          resources:
            requests: {cpu: 10m, memory: 96Mi}
            limits: {cpu: "1", memory: 256Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: alert
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: alert}
