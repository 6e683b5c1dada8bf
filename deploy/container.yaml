# The image's configuration. A container listens beyond loopback, so senders need a token.
receivers:
  otlp:
    protocols:
      http: {endpoint: "0.0.0.0:4318", auth: {authenticator: bearertokenauth}}
      grpc: {endpoint: "0.0.0.0:4317", auth: {authenticator: bearertokenauth}}
processors:
  seam_redaction: {}
  mode_gate:
    mode: ${env:SEAMGATE_MODE}
exporters:
  otlp_http:
    endpoint: ${env:SEAMGATE_UPSTREAM}
extensions:
  bearertokenauth:
    token: ${env:SEAMGATE_TOKEN}
  file_storage: {directory: /var/lib/seamgate/spool}
  health_check: {endpoint: "127.0.0.1:13133"}
service:
  extensions: [bearertokenauth, file_storage, health_check]
  pipelines:
    logs: &pipeline
      receivers: [otlp]
      processors: [seam_redaction, mode_gate]
      exporters: [otlp_http]
    traces: *pipeline
    metrics: *pipeline
