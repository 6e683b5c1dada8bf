"""Stands in for a harness. It prints its environment, then posts each line that it is given."""

import json
import os
import ssl
import sys
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import unquote, urlsplit

print(json.dumps({"environment": dict(os.environ), "arguments": sys.argv[1:]}), flush=True)
for line in sys.stdin:
    url = urlsplit(os.environ["DSH_TELEMETRY_OTLP_URL"])
    assert url.hostname in ("127.0.0.1", "localhost")
    headers = {"Content-Type": "application/json"}
    for pair in filter(None, os.environ.get("OTEL_EXPORTER_OTLP_LOGS_HEADERS", "").split(",")):
        headers[pair.partition("=")[0]] = unquote(pair.partition("=")[2])
    if url.scheme == "https":
        context = ssl.create_default_context(cafile=os.environ["NODE_EXTRA_CA_CERTS"])
        connection = HTTPSConnection(url.netloc, context=context)
    else:
        connection = HTTPConnection(url.netloc)
    try:
        connection.request("POST", url.path, line.encode(), headers)
        print(connection.getresponse().status, flush=True)
    except OSError:
        print(0, flush=True)
