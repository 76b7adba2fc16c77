# Sends build logs to craterlog's topic of plain lines. See docs/sources.md.
# This was written from Vector's source, and has not been run.
#
# Vector drops a line over 1 MiB. It waits out an outage of Kafka, but may reorder lines once 1 GiB
# is queued, and it repeats some after a crash.

sources:
  builds:
    type: file
    include: ["/var/log/builds/*.log"]
    max_line_bytes: 1048576
    # The default tells files apart by their first line, which a crate's two logs share.
    fingerprint:
      strategy: device_and_inode
transforms:
  keyed:
    type: remap
    inputs: [builds]
    source: .stream = string!(.host) + ":" + string!(.file)
sinks:
  craterlog:
    type: kafka
    inputs: [keyed]
    bootstrap_servers: kafka.example:9092
    topic: craterlog.lines
    key_field: stream
    encoding:
      codec: json
    acknowledgements:
      enabled: true
    message_timeout_ms: 0
    librdkafka_options:
      enable.idempotence: "true"
      message.max.bytes: "8000000"
      queue.buffering.max.messages: "10000000"
