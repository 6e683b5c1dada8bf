# From the repository's root, after `make demo`:
#   PYTHONPATH=examples .venv/bin/seamgate run --config examples/project_policy.yaml
receivers:
  otlp:
    protocols:
      http: {endpoint: 127.0.0.1:4318}
processors:
  python/projects:
    use: project_policy:ProjectPolicy
    options: {confidential: [acquisition, payroll], team: platform}
  seam_redaction: {}
exporters:
  debug: {}
service:
  pipelines:
    logs: {receivers: [otlp], processors: [python/projects, seam_redaction], exporters: [debug]}
