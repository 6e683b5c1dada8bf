import gzip
import logging
import random
import re
import socket
import zlib

import pytest

from seamgate.otlp.batch import Encoding
from seamgate.otlp.errors import Unavailable
from seamgate.receiver.answers import Receipt
from seamgate.receiver.connections import MAX_HEAD_BYTES, MAX_HEADERS, MAX_PIPELINED
from seamgate.receiver.inflate import MAX_MEMBERS, zstd

TEXT = random.Random(1).randbytes(300_000).hex().encode()
COMPRESSORS = {
    "gzip": lambda data: gzip.compress(data, 1),
    "deflate": lambda data: zlib.compress(data, 1),
    "zlib": lambda data: zlib.compress(data, 1),
    "zstd": zstd.compress,
}


def head(length, *more):
    lines = ["POST /v1/logs HTTP/1.1", "Host: localhost", "Content-Type: application/json"]
    framing = "Transfer-Encoding: chunked" if length is None else f"Content-Length: {length}"
    return "\r\n".join([*lines, framing, *more, "", ""]).encode()


def until_closed(connection):
    with connection, connection.makefile("rb") as answer:
        return answer.read()


def test_the_harness_sends_chunked_gzipped_json(listen):
    receiver = listen()
    body = gzip.compress(TEXT, 1)
    headers = {"Content-Type": "Application/JSON; charset=utf-8", "Content-Encoding": "GZIP"}
    response = receiver.post(iter([body[:10], body[10:]]), headers)
    assert (response.status_code, response.content) == (200, b"{}")
    assert response.headers["Content-Type"] == "application/json"
    export = receiver.taken()
    assert (export.encoding, export.body) == (Encoding.JSON, TEXT)


def test_json_is_answered_in_json_and_never_told_to_wait(listen):
    def refuse(export):
        raise Unavailable("the spool is full")

    receiver = listen()
    receiver.reply = lambda export: Receipt(1, "too deep")
    partial = {"rejectedLogRecords": "1", "errorMessage": "too deep"}
    assert receiver.post().json() == {"partialSuccess": partial}
    receiver.reply = refuse
    response = receiver.post()
    assert response.json() == {"code": 14, "message": "the spool is full"}
    assert "Retry-After" not in response.headers


def test_a_wrong_request_gets_its_own_status(listen):
    receiver = listen(logs_url_path="ingest", compression_algorithms=["", "gzip"])
    assert receiver.post().status_code == 404
    assert receiver.post(path="/ingest", method="GET").headers["Allow"] == "POST"
    for headers, status in [
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": None}, 415),
        ({"Content-Encoding": "snappy"}, 400),
        ({"Content-Encoding": "zstd"}, 400),
    ]:
        assert receiver.post(zstd.compress(b"{}"), headers, "/ingest").status_code == status
    assert receiver.exports.empty()
    assert receiver.post(path="/ingest?x=1").status_code == 200


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_every_member_is_inflated_and_a_damaged_body_is_refused(listen, compression):
    receiver, compress = listen(), COMPRESSORS[compression]
    headers = {"Content-Encoding": compression}
    body = compress(TEXT) + compress(b"") + compress(b"a") + compress(TEXT)
    assert receiver.post(body, headers).status_code == 200
    assert receiver.taken().body == TEXT + b"a" + TEXT
    for damaged in (b"", b"{}", body[:5], body[:1000], body[:-1], body + b"trailing junk"):
        response = receiver.post(damaged, headers)
        assert response.status_code == 400
        assert compression in response.json()["message"]
    assert receiver.exports.empty()


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_bombs_of_size_and_of_members_are_refused(listen, compression):
    receiver, compress = listen(max_request_body_size=1 << 20), COMPRESSORS[compression]
    for bomb in (compress(bytes(2 << 20)), compress(b"") * (MAX_MEMBERS + 1)):
        assert receiver.post(bomb, {"Content-Encoding": compression}).status_code == 413


def test_an_oversized_body_is_refused_before_it_ends(listen):
    receiver = listen(max_request_body_size=10)
    for start in (head(11, "Expect: 100-continue"), head(None) + b"b\r\n01234567890\r\n"):
        with receiver.connect() as connection:
            connection.sendall(start)
            assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_curl_is_told_to_continue(listen):
    with listen().connect() as connection:
        connection.sendall(head(2, "Expect: 100-continue"))
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b"{}")
        assert connection.recv(100).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize("body", [b"{}", TEXT[:50_000], TEXT * 3], ids=len)
def test_a_whole_request_is_committed_though_its_client_has_left(listen, body):
    receiver = listen()
    for _ in range(10):
        with receiver.connect() as connection:
            connection.sendall(head(len(body)) + body)
        assert receiver.taken().body == body


def test_half_a_request_is_never_committed(listen):
    receiver = listen()
    for half in (head(4) + b"{}", head(None) + b"2\r\n{}\r\n"):
        with receiver.connect() as connection:
            connection.sendall(half)
    assert receiver.post(b"whole").ok
    receiver.stop(10)
    assert receiver.taken().body == b"whole"
    assert receiver.exports.empty()
    assert receiver.budget.in_flight == 0


def test_broken_http_is_neither_logged_nor_echoed(listen, caplog):
    caplog.set_level(logging.DEBUG)
    receiver = listen(read_timeout="100ms")
    for broken in (b"PRIVATE\r\n\r\n", head(2, "PRIVATE \0"), head(None) + b"PRIVATE\r\n"):
        connection = receiver.connect()
        connection.sendall(broken)
        answer = until_closed(connection)
        assert b" 400 " in answer
        assert b"PRIVATE" not in answer
    assert "PRIVATE" not in caplog.text


def test_an_offer_of_http2_is_passed_over(listen):
    receiver = listen()
    offer = "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAEAAEAA"
    with receiver.connect() as connection:
        for request in (head(3, *offer) + b"one", head(None, *offer) + b"3\r\none\r\n0\r\n\r\n"):
            connection.sendall(request)
            assert connection.recv(1000).startswith(b"HTTP/1.1 200")
            assert receiver.taken().body == b"one"


def test_pipelined_requests_are_answered_in_order_and_up_to_a_limit(listen):
    receiver = listen()
    receiver.reply = lambda export: Receipt(int(export.body))
    requests = [head(2) + b"%02d" % n for n in range(1, 100)]
    requests[1] = b"HEAD /v1/logs HTTP/1.1\r\nHost: localhost\r\n\r\n"
    connection = receiver.connect()
    connection.sendall(b"".join(requests))
    first, refused, *others = until_closed(connection).split(b"HTTP/1.1 ")[1:]
    assert refused.startswith(b"405") and refused.endswith(b"\r\n\r\n")
    counts = [int(re.search(rb'Records": "(\d+)', it)[1]) for it in (first, *others)]
    assert counts == [1, *range(3, MAX_PIPELINED + 1)]
    assert b"Connection: close" in others[-1]
    assert receiver.exports.qsize() == len(counts)


def test_a_request_may_come_byte_by_byte_and_its_trailers_reach_no_other(listen):
    receiver = listen()
    with receiver.connect() as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in head(None) + b"2\r\n{}\r\n0\r\nContent-Encoding: gzip\r\n\r\n":
            connection.sendall(bytes([byte]))
        assert connection.recv(1000).startswith(b"HTTP/1.1 200")
        connection.sendall(head(2, "Connection: close") + b"{}")
        assert until_closed(connection).startswith(b"HTTP/1.1 200")
    assert receiver.taken().body == receiver.taken().body == b"{}"


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (head(2).replace(b"1.1", b"1.0") + b"{}", 200),
        (head(2, "Connection: close").replace(b"/v1/l", b"http://localhost/v1/%6c") + b"{}", 200),
        (head(2, "Connection: close", "Host: rebound.test") + b"{}", 403),
        (head(2).replace(b"Host", b"Guest") + b"{}", 400),
        (head(2, "Transfer-Encoding: chunked") + b"{}", 400),
        (head(2, *["A: b"] * MAX_HEADERS) + b"{}", 400),
        (head(2)[:-2] + b"A: " + b"b" * MAX_HEAD_BYTES, 400),
        (b"CONNECT localhost:1 HTTP/1.1\r\nHost: localhost\r\n\r\n", 400),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400),
    ],
    ids=lambda value: str(value)[:40],
)
def test_an_unusual_head_gets_one_answer(listen, sent, status):
    connection = listen().connect()
    connection.sendall(sent)
    answer = until_closed(connection)
    assert answer.startswith(b"HTTP/1.1 %d" % status)
    assert answer.count(b"\r\nDate: ") == 1


def test_a_refusal_reaches_a_client_that_reads_only_after_sending(listen):
    receiver = listen(max_request_body_size=1000)
    connection = receiver.connect()
    connection.sendall(head(8 << 20) + bytes(8 << 20))
    assert until_closed(connection).startswith(b"HTTP/1.1 413")
    assert receiver.refused == [("http", 413)]


def test_silent_slow_and_idle_clients_are_cut_off(listen):
    for key, sent, answer in [
        ("read_header_timeout", b"", b""),
        ("read_header_timeout", head(2)[:30], b""),
        ("idle_timeout", head(2) + b"{}", b"HTTP/1.1 200"),
    ]:
        connection = listen(**{key: "200ms"}).connect()
        connection.sendall(sent)
        assert until_closed(connection)[:12] == answer
    with listen(read_timeout="50ms").connect() as connection:
        connection.sendall(head(2) + b"{")
        assert connection.recv(100).startswith(b"HTTP/1.1 408")


def test_a_client_that_takes_no_answer_is_cut_off(listen):
    receiver = listen(write_timeout="50ms", response_headers={"X-Padding": "x" * (1 << 20)})
    with receiver.connect() as connection, pytest.raises(ConnectionError):
        while True:
            connection.sendall(head(2) + b"{}")


def test_idle_connections_give_way_to_a_sender(listen, monkeypatch):
    monkeypatch.setattr("seamgate.receiver.connections.max_connections", lambda: 2)
    receiver = listen(read_header_timeout=0)
    oldest = receiver.connect()
    with receiver.connect():
        assert receiver.post().ok
        assert until_closed(oldest) == b""


def test_response_headers_and_keep_alives_take_effect(listen):
    response = listen(response_headers={"X-Zone": 7}, keep_alives_enabled=False).post()
    assert (response.headers["X-Zone"], response.headers["Connection"]) == ("7", "close")


def test_a_web_page_cannot_post(listen):
    receiver = listen()
    for host in ("rebound.test", "localhost.rebound.test:4318", "127.0.0.1.rebound.test", "[::"):
        assert receiver.post(headers={"Host": host}).status_code == 403
    for origin in ("https://page.test", "null", "http://localhost:3000", ""):
        assert receiver.post(headers={"Origin": origin}).status_code == 403
        assert receiver.post(headers={"Origin": origin}, method="OPTIONS").status_code == 403
    assert receiver.exports.empty()
    for host in ("localhost", "LOCALHOST:4318", "127.0.0.1:1", "[::1]:4318"):
        assert receiver.post(headers={"Host": host}).ok


def test_a_listed_page_can_post(listen):
    cors = {"allowed_origins": ["https://*.corp.test"], "allowed_headers": ["X-App"], "max_age": 60}
    receiver = listen(cors=cors)
    page = {"Origin": "https://app.corp.test"}
    preflight = receiver.post(b"", page, method="OPTIONS")
    assert preflight.status_code == 204
    assert "X-App" in preflight.headers["Access-Control-Allow-Headers"]
    assert preflight.headers["Access-Control-Max-Age"] == "60"
    assert receiver.post(headers=page).headers["Access-Control-Allow-Origin"] == page["Origin"]
    assert receiver.post(headers={"Origin": "https://app.corp.test.evil.test"}).status_code == 403


def test_with_a_token_any_host_name_will_do(listen):
    headers = {"Host": "gateway.corp.test", "Authorization": "Bearer open"}
    assert listen(bearer={"token": "open"}).post(headers=headers).ok
