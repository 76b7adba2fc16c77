apiVersion: v1
kind: Service
metadata:
  name: opensearch
spec:
  selector: {app.kubernetes.io/name: opensearch}
  ports:
    - port: 9200
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: opensearch
spec:
  serviceName: opensearch
  selector:
    matchLabels: {app.kubernetes.io/name: opensearch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: opensearch}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: opensearch
          image: opensearchproject/opensearch:3.5.0
          env:
            - {name: discovery.type, value: single-node}
            # Mapped files need a setting of the node's kernel, which a restricted pod cannot change.
            - {name: node.store.allow_mmap, value: "false"}
            - {name: DISABLE_INSTALL_DEMO_CONFIG, value: "true"}
            - {name: DISABLE_SECURITY_PLUGIN, value: "true"}
            - {name: OPENSEARCH_JAVA_OPTS, value: -Xms1g -Xmx1g}
          readinessProbe:
            httpGet: {path: "/_cluster/health?local=true", port: 9200}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /usr/share/opensearch/data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
