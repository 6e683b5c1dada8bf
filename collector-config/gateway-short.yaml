# seamgate in the short form, which is the harness plugin's own block. It listens on 127.0.0.1:4318
# and 4317. To see it in the native form: seamgate print-config --config gateway-short.yaml
#
#   OTLP_ENDPOINT=https://collector.example.com:4318 OTLP_TOKEN=… \
#     seamgate run --config gateway-short.yaml

# FULL, FEEDBACK_ONLY or DISABLED.
mode: FEEDBACK_ONLY

exporter:
  # The full logs endpoint.
  url: ${env:OTLP_ENDPOINT:-https://collector.example.com:4318}/v1/logs
  headers:
    authorization: Bearer ${env:OTLP_TOKEN}
  timeoutMillis: 10000

processor:
  maxExportBatchSize: 512
  scheduledDelayMillis: 200

# How long a stopping gateway goes on delivering. The rest waits for its next start.
shutdownTimeoutMillis: 3000

# The keys of seam_redaction. With none, the built-in rules apply.
redaction: {}
