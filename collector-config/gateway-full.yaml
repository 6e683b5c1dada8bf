# seamgate in FULL: every record is redacted and sent on at once.
#
#   OTLP_ENDPOINT=https://collector.example.com:4318 OTLP_TOKEN=… \
#     seamgate run --config gateway-full.yaml

receivers:
  otlp:
    protocols:
      http: {endpoint: "127.0.0.1:4318"}
      grpc: {endpoint: "127.0.0.1:4317"}

processors:
  # The built-in rules. docs/redaction.md shows how to add your own.
  seam_redaction: {}
  batch:
    timeout: 1s
    send_batch_size: 512
  # Always last.
  mode_gate:
    mode: FULL

exporters:
  otlp_http:
    # /v1/logs, /v1/traces or /v1/metrics is appended.
    endpoint: ${env:OTLP_ENDPOINT:-https://collector.example.com:4318}
    headers:
      authorization: Bearer ${env:OTLP_TOKEN}
    # It never gives up: what cannot be sent waits in the spool.
    retry_on_failure:
      initial_interval: 5s
      max_interval: 30s

extensions:
  # The spool. With no `directory`, it is in the user's state directory.
  file_storage:
    max_size_mib: 1024
  health_check:
    endpoint: 127.0.0.1:13133

service:
  extensions: [file_storage, health_check]
  pipelines:
    logs:
      receivers: [otlp]
      processors: [seam_redaction, batch, mode_gate]
      exporters: [otlp_http]
    traces:
      receivers: [otlp]
      processors: [seam_redaction, batch, mode_gate]
      exporters: [otlp_http]
    metrics:
      receivers: [otlp]
      processors: [seam_redaction, batch, mode_gate]
      exporters: [otlp_http]
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus: {host: 127.0.0.1, port: 8888}
