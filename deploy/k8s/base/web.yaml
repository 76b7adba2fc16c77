apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: {app.kubernetes.io/component: web}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: web}
  template:
    metadata:
      labels: {app.kubernetes.io/component: web}
    spec:
      containers:
        - name: craterlog
          args: [serve, --listen, "0.0.0.0:8080"]
          # Without CRATERLOG_WEB_TOKEN in the Secret, it refuses to start.
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: craterlog-web, optional: true}
          ports:
            - {name: http, containerPort: 8080}
          lifecycle:
            # Requests still arrive until every node has dropped this pod from the Service.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 50m, memory: 512Mi}
            limits: {cpu: "1", memory: 1536Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app.kubernetes.io/component: web}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: web
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: web}
