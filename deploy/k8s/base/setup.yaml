apiVersion: batch/v1
kind: Job
metadata:
  name: setup
  labels: {app.kubernetes.io/component: setup}
spec:
  # A job cannot be changed. This one removes itself, so that the next apply makes it anew.
  ttlSecondsAfterFinished: 30
  backoffLimit: 10
  template:
    metadata:
      labels: {app.kubernetes.io/component: setup}
    spec:
      restartPolicy: OnFailure
      containers:
        - name: craterlog
          args: [setup]
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: craterlog-setup, optional: true}
          resources:
            requests: {cpu: 50m, memory: 96Mi}
            limits: {cpu: "1", memory: 192Mi}
