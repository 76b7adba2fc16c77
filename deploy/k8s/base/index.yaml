apiVersion: apps/v1
kind: Deployment
metadata:
  name: index
  labels: {app.kubernetes.io/component: index}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: index}
  template:
    metadata:
      labels: {app.kubernetes.io/component: index}
    spec:
      containers:
        - name: craterlog
          args: [run, index]
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: craterlog-index, optional: true}
          resources:
            requests: {cpu: 50m, memory: 160Mi}
            limits: {cpu: "1", memory: 512Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: index
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: index}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: index
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: index}
  minReplicas: 1
  maxReplicas: 6
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: 500m}
