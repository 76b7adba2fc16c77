# Alerts about craterlog itself. Those about crater's agents come from `craterlog run alert`.
# Each has a section in docs/runbook.md. The scrape job must be named craterlog.
groups:
  - name: craterlog
    rules:
      - alert: CraterlogServiceMissing
        expr: |
          absent(craterlog_service_ready{service="ingest"})
          or absent(craterlog_service_ready{service="classify"})
          or absent(craterlog_service_ready{service="index"})
          or absent(craterlog_service_ready{service="alert"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.service }} is running.
          runbook: docs/runbook.md#craterlogservicemissing

      - alert: CraterlogTargetDown
        expr: up{job="craterlog"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."
          runbook: docs/runbook.md#craterlogtargetdown

      - alert: CraterlogServiceStalled
        expr: time() - min by (service, instance) (craterlog_service_heartbeat_timestamp_seconds) > 180
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.instance }} has been stuck for minutes."
          runbook: docs/runbook.md#craterlogservicestalled

      - alert: CraterlogServiceWaiting
        expr: max by (service) (craterlog_service_ready) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Every replica of {{ $labels.service }} is waiting for Kafka or the store.
          runbook: docs/runbook.md#craterlogservicewaiting

      # A backlog that shrinks, as after an import or an outage, needs nobody.
      - alert: CraterlogFallingBehind
        expr: |
          sum by (service) (craterlog_consumer_lag_records) > 3000
          unless sum by (service) (craterlog_consumer_lag_records)
            < sum by (service) (craterlog_consumer_lag_records offset 10m)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} is {{ $value | humanize }} records behind and not catching up."
          runbook: docs/runbook.md#craterlogfallingbehind

      # `increase` misses what a replica counts before its first scrape; `unless` finds that.
      - alert: CraterlogDeadLetters
        expr: |
          sum by (service) (
            increase(craterlog_dead_letters_total[30m]) > 0
            or (craterlog_dead_letters_total > 0 unless craterlog_dead_letters_total offset 30m)
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} set records aside that it could not process."
          runbook: docs/runbook.md#craterlogdeadletters

      - alert: CraterlogRecordsExpired
        expr: |
          sum by (service) (
            increase(craterlog_records_expired_total[1h]) > 0
            or (craterlog_records_expired_total > 0 unless craterlog_records_expired_total offset 1h)
          )
        labels: {severity: critical}
        annotations:
          summary: Kafka deleted records before {{ $labels.service }} had processed them.
          runbook: docs/runbook.md#craterlogrecordsexpired

      - alert: CraterlogWebhookFailing
        expr: max by (receiver) (craterlog_alert_oldest_undelivered_seconds) > 600
        labels: {severity: critical}
        annotations:
          summary: Alerts have not reached {{ $labels.receiver }} for over 10 minutes.
          runbook: docs/runbook.md#craterlogwebhookfailing

      - alert: CraterlogMessagesDropped
        expr: |
          sum by (receiver) (
            increase(craterlog_alert_messages_dropped_total[1h]) > 0
            or (craterlog_alert_messages_dropped_total > 0 unless craterlog_alert_messages_dropped_total offset 1h)
          )
        labels: {severity: warning}
        annotations:
          summary: Alerts for {{ $labels.receiver }} were given up on.
          runbook: docs/runbook.md#craterlogmessagesdropped

      - alert: CraterlogRelayCutOff
        expr: max by (instance) (craterlog_relay_pipeline_up) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The relay on {{ $labels.instance }} cannot deliver, and is spooling.
          runbook: docs/runbook.md#craterlogrelaycutoff

      - alert: CraterlogSpoolFilling
        expr: max by (instance) (craterlog_relay_spool_bytes / craterlog_relay_spool_limit_bytes) > 0.75
        labels: {severity: warning}
        annotations:
          summary: The spool on {{ $labels.instance }} is {{ $value | humanizePercentage }} full.
          runbook: docs/runbook.md#craterlogspoolfilling

      - alert: CraterlogSpoolDrops
        expr: |
          sum by (instance, reason) (
            increase(craterlog_relay_results_dropped_total[30m]) > 0
            or (craterlog_relay_results_dropped_total > 0 unless craterlog_relay_results_dropped_total offset 30m)
          )
        labels: {severity: critical}
        annotations:
          summary: The relay on {{ $labels.instance }} lost results ({{ $labels.reason }}).
          runbook: docs/runbook.md#craterlogspooldrops

      - alert: CraterlogHostStaysOut
        expr: max by (instance) (craterlog_relay_guard_out{mode="on"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The guard on {{ $labels.instance }} has kept its machine out for 30 minutes.
          runbook: docs/runbook.md#craterloghoststaysout

      - alert: CraterlogGuardFaults
        expr: sum by (instance) (increase(craterlog_relay_guard_faults_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The guard on {{ $labels.instance }} failed, and started afresh.
          runbook: docs/runbook.md#craterlogguardfaults
