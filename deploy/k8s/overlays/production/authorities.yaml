# A patch for every pod: the certificates that signed Kafka's and OpenSearch's.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-pod
spec:
  template:
    spec:
      containers:
        - name: craterlog
          volumeMounts:
            - {name: authorities, mountPath: /etc/craterlog/authorities, readOnly: true}
      volumes:
        - name: authorities
          configMap: {name: craterlog-authorities}
