# seamgate in DISABLED: requests are answered, and nothing is stored or sent. Feedback is met with
# a line in the log which says that it stays local.
#
#   seamgate run --config gateway-disabled.yaml

receivers:
  otlp:
    protocols:
      http: {endpoint: "127.0.0.1:4318"}
      grpc: {endpoint: "127.0.0.1:4317"}

processors:
  mode_gate:
    mode: DISABLED

# This mode needs no exporters. Any that you leave in are not read, so their tokens need not be set.

service:
  pipelines:
    logs: {receivers: [otlp], processors: [mode_gate]}
    traces: {receivers: [otlp], processors: [mode_gate]}
    metrics: {receivers: [otlp], processors: [mode_gate]}
