# To merge into the configuration of a Prometheus in the cluster. It must be allowed to list pods.
rule_files: [rules.yaml]
scrape_configs:
  - job_name: craterlog
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [craterlog, crater]}
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_name, __meta_kubernetes_pod_container_port_name]
        regex: craterlog;metrics
        action: keep
      - {source_labels: [__meta_kubernetes_pod_name], target_label: instance}
      - {source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_component], target_label: component}
