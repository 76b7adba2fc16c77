# Prometheus's configuration in the Compose stack.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules.yaml]
scrape_configs:
  - job_name: craterlog
    # By DNS, so that `--scale` needs no change here.
    dns_sd_configs:
      - {names: [ingest, classify, index, alert, web], type: A, port: 9464}
    relabel_configs:
      - {source_labels: [__meta_dns_name], target_label: component}
