"""OTLP in: HTTP, gRPC, authentication and limits."""
