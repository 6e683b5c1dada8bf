"""What an upstream's answer, or the lack of one, means for a batch."""

import os
import socket
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from http.client import responses

import aiohttp
from google.protobuf import json_format
from google.protobuf.message import DecodeError

from seamgate.exporter.protocol import Blocked, Delivered, Failed, Outcome, Refused, Unreachable
from seamgate.otlp.batch import Batch, Encoding
from seamgate.otlp.signals import SCHEMAS

_PASSING = (408, 429, 502, 503, 504)
_WAYS_OUT = {
    401: "check the exporter's credentials",
    403: "check the exporter's credentials",
    404: "check the endpoint's path",
    407: "check the proxy's credentials",
    511: "this network wants a sign-in",
}
_LONGEST_RETRY_AFTER = 3600.0
"""A wrong header or clock must not stop delivery for days."""


def of_answer(
    status: int, headers: Mapping[str, str], body: bytes, batch: Batch, digest: str
) -> Outcome:
    said = f"the upstream answered {_spelled(status)}"
    if 200 <= status < 300:
        media_type = headers.get("Content-Type", "").partition(";")[0].strip().lower()
        return _of_success(said, media_type, body, batch, digest)
    if status in _PASSING:
        return Unreachable(said, _retry_after(headers.get("Retry-After", "")))
    if status in _WAYS_OUT:
        return Blocked(f"{said}; {_WAYS_OUT[status]}")
    if status < 400:
        return Blocked(f"{said}; a redirect is never followed, so give the final URL")
    if status == 400 and any(sign in body for sign in (b"to an HTTPS server", b"to HTTPS port")):
        # Go's and nginx's words. Taken for bad data, this would set every record aside.
        return Blocked(f"{said}; it speaks TLS, so the endpoint must start with https://")
    return Refused(said) if status in (400, 413) else Failed(said)


def of_failure(error: Exception, *, over_tls: bool) -> Outcome:
    """The library's messages hold whole URLs and pieces of the answer, so none is passed on."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        said = f"the proxy answered {_spelled(error.status)}"
        return Unreachable(said) if error.status in _PASSING else Blocked(said)
    if isinstance(error, aiohttp.InvalidURL):
        return Blocked("the endpoint's or the proxy's host is not a valid name or address")
    if isinstance(error, TimeoutError):
        return Unreachable("the upstream did not answer in time")
    if isinstance(error, aiohttp.ClientResponseError):
        return Blocked("the upstream's answer is not HTTP/1.1; is the endpoint a gRPC port?")
    cause: BaseException = error
    while cause.__cause__:
        cause = cause.__cause__
    if isinstance(cause, ssl.SSLError):
        detail = getattr(cause, "verify_message", None) or getattr(cause, "reason", None)
        return Blocked(f"TLS failed: {detail or 'the handshake broke off'}")
    peer = "proxy" if isinstance(error, aiohttp.ClientProxyConnectionError) else "upstream"
    if isinstance(cause, socket.gaierror):
        return Unreachable(f"the {peer}'s host name does not resolve")
    number = getattr(error, "errno", None)
    detail = os.strerror(number).lower() if number else "it closed before a whole answer"
    if over_tls and not number:
        # TLS 1.3 refuses a client after the handshake, and its alert can be lost in the closing.
        detail += "; does its TLS want a client certificate?"
    return Unreachable(f"the connection to the {peer} failed: {detail}")


def _of_success(said: str, media_type: str, body: bytes, batch: Batch, digest: str) -> Outcome:
    schema = SCHEMAS[batch.signal]
    response = schema.response()
    try:
        if media_type == Encoding.PROTOBUF:
            response.ParseFromString(body)
        elif body.lstrip().startswith(b"<") or ("html" in media_type and b"<" in body):
            return Blocked(f"{said} with a web page: a captive portal, or the wrong endpoint")
        elif media_type == Encoding.JSON and body.strip():
            json_format.Parse(body, response, ignore_unknown_fields=True)
    except (DecodeError, json_format.ParseError, ValueError):
        return Failed(f"{said} with a body that is not OTLP")
    rejected: int = getattr(response.partial_success, schema.rejected)
    items = sum(record.items for record in batch.records) if rejected else 0
    return Delivered(digest, max(0, min(rejected, items)))


def _spelled(status: int) -> str:
    return f"{status} {responses.get(status, '')}".rstrip()


def _retry_after(value: str) -> float:
    seconds = 0.0
    with suppress(ValueError, OverflowError):
        if value[:1].isdigit() and " " not in value:
            seconds = float(value)
        else:
            date = parsedate_to_datetime(value)
            seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
    return max(0.0, min(seconds, _LONGEST_RETRY_AFTER))
