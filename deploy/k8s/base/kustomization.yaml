# The services, without Kafka or OpenSearch. An overlay says where those are.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: craterlog

resources:
  - namespace.yaml
  - setup.yaml
  - ingest.yaml
  - classify.yaml
  - index.yaml
  - alert.yaml
  - web.yaml
  - network-policies.yaml

# Its name ends in a hash of its content, so a changed setting rolls the pods.
configMapGenerator:
  - name: settings
    literals:
      - CRATERLOG_KAFKA=kafka:9092
      - CRATERLOG_STORE=http://opensearch:9200
      - CRATERLOG_PREFIX=craterlog
      - CRATERLOG_METRICS_LISTEN=0.0.0.0:9464
      # Keep each autoscaler's maxReplicas at or below this: further replicas would stand idle.
      - CRATERLOG_PARTITIONS=6
      # 32 MiB. One ingest may own all 12 partitions of its two topics, and must fit its limit.
      - CRATERLOG_INGEST_MAX_PARTITION_BYTES=33554432

patches:
  - path: every-pod.yaml
    target: {kind: Deployment|Job}
  - path: every-service.yaml
    target: {kind: Deployment}
  # The pages are probed on their own port, which is the one that asks the store.
  - target: {kind: Deployment, name: web}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/startupProbe/httpGet/port, value: http}
      - {op: replace, path: /spec/template/spec/containers/0/livenessProbe/httpGet/port, value: http}
      - {op: replace, path: /spec/template/spec/containers/0/readinessProbe/httpGet/port, value: http}

labels:
  - pairs:
      app.kubernetes.io/name: craterlog
    includeTemplates: true
