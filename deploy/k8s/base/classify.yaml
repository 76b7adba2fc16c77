apiVersion: apps/v1
kind: Deployment
metadata:
  name: classify
  labels: {app.kubernetes.io/component: classify}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: classify}
  template:
    metadata:
      labels: {app.kubernetes.io/component: classify}
    spec:
      containers:
        - name: craterlog
          args: [run, classify]
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: craterlog-classify, optional: true}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {cpu: "1", memory: 384Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: classify
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: classify}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: classify
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: classify}
  minReplicas: 1
  maxReplicas: 6
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: 500m}
