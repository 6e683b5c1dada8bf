"""Tokens, TLS and mutual TLS, over both transports."""

import secrets
import shutil
import socket
import ssl
from contextlib import closing
from datetime import UTC, datetime
from http.client import HTTPSConnection
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding

from seamgate.receiver.config import HttpConfig
from seamgate.receiver.grpc import grpc
from seamgate.receiver.senders import Senders
from seamgate.settings.errors import SetupError
from tests.support.certificates import Authority

ONE, TWO, THREE = (secrets.token_hex(16) for _ in range(3))


def sender_of(receiver, token, **options):
    """The name that a token sends under, or the status that refuses it."""
    status = receiver.send(headers={"authorization": f"Bearer {token}"}, **options).status
    return receiver.taken().sender if status == 200 else status


def test_only_a_known_token_gets_in(listen, transport, caplog):
    receiver = listen(transport, bearer={"tokens": [ONE, TWO]})
    assert [sender_of(receiver, token) for token in (ONE, TWO)] == ["bearertokenauth"] * 2
    for wrong in (f"Bearer {THREE}", f"Bearer {ONE[:-1]}", f"Basic {ONE}", ONE, "Bearer", ""):
        assert receiver.send(headers={"authorization": wrong}).status == 401
    assert receiver.send().status == 401
    assert receiver.exports.empty()
    assert THREE not in caplog.text
    assert receiver.send(headers={"authorization": f"bearer {ONE}"}).status == 200


def test_a_token_may_stand_alone_in_another_header(listen, transport):
    receiver = listen(transport, bearer={"token": ONE, "scheme": "", "header": "X-Api-Key"})
    assert receiver.send(headers={"x-api-key": ONE}).status == 200
    assert sender_of(receiver, ONE) == 401


def test_each_sender_keeps_its_name_when_its_token_rotates(listen, transport, tmp_path):
    file = tmp_path / "token"
    file.write_bytes(f"\ufeff# the runners\r\n{TWO}\r\n".encode())
    receiver = listen(
        transport, bearer={"senders": {"laptop": f"{ONE}\n", "ci": {"filename": file}}}
    )
    assert [sender_of(receiver, token) for token in (ONE, TWO, THREE)] == ["laptop", "ci", 401]
    file.write_text(THREE)
    assert [sender_of(receiver, token) for token in (THREE, TWO, ONE)] == ["ci", 401, "laptop"]


def test_emptying_a_token_file_revokes_its_token(listen, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("seamgate.receiver.senders._REREAD_SECONDS", 0)
    file = tmp_path / "token"
    file.write_text(ONE)
    receiver = listen(bearer={"filename": file})
    file.write_text("\n")
    assert [sender_of(receiver, token) for token in (ONE, "")] == [401, 401]
    assert caplog.text.count("holds no token") == 1


def test_tokens_in_doubt_stop_the_start(listen, tmp_path):
    with pytest.raises(SetupError, match="b has the same token as a"):
        listen(bearer={"senders": {"a": ONE, "b": ONE}})
    with pytest.raises(SetupError, match="token cannot be read: No such file"):
        listen(bearer={"filename": tmp_path / "token"})
    (tmp_path / "token").write_text(ONE, "utf-16")
    with pytest.raises(SetupError, match="Save it as UTF-8"):
        listen(bearer={"filename": tmp_path / "token"})


def test_tls_takes_a_renewed_certificate_without_a_restart(listen, transport, authority, tmp_path):
    files = authority.issue("127.0.0.1")
    receiver = listen(transport, tls=files)
    assert receiver.send(ca=authority.file).status == 200
    assert receiver.send().status == 503
    successor = Authority(tmp_path / "successor")
    renewed = successor.issue("127.0.0.1")
    shutil.copy(renewed["cert_file"], files["cert_file"])
    assert receiver.send(ca=authority.file).status == 200
    shutil.copy(renewed["key_file"], files["key_file"])
    assert receiver.send(ca=successor.file).status == 200


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="this machine has no IPv6")
def test_a_renewal_reaches_both_ip_versions(listen, transport, authority, tmp_path):
    files, successor = authority.issue("127.0.0.1", "::1"), Authority(tmp_path / "successor")
    receiver = listen(transport, tls=files)
    for key, path in successor.issue("127.0.0.1", "::1").items():
        shutil.copy(path, files[key])
    for host in ("127.0.0.1", "[::1]") * 2:
        assert receiver.send(host=host, ca=successor.file).status == 200


def test_grpc_is_given_its_certificate_again_only_when_that_has_changed(
    listen, authority, monkeypatch
):
    """Each time is a chance of a crash, if another handshake is beginning."""
    dynamic, given = grpc.dynamic_ssl_server_credentials, []

    def watched(first, fetch, **options):
        return dynamic(first, lambda: given.append(fetch()) or given[-1], **options)

    monkeypatch.setattr(grpc, "dynamic_ssl_server_credentials", watched)
    files = authority.issue("127.0.0.1")
    receiver = listen("grpc", tls=files)
    assert receiver.send(ca=authority.file).status == 200
    for key, path in authority.issue("127.0.0.1").items():
        shutil.copy(path, files[key])
    assert [receiver.send(ca=authority.file).status for _ in range(2)] == [200, 200]
    assert [bool(each) for each in given] == [False, True, False]


def test_mutual_tls_names_the_sender_by_its_subject(listen, transport, authority, tmp_path):
    clients, strangers = Authority(tmp_path / "clients"), Authority(tmp_path / "strangers")
    receiver = listen(
        transport, tls=authority.issue("127.0.0.1") | {"client_ca_file": clients.file}
    )
    subject = {"common_name": "ci", "organization_name": "Acme", "organization_unit_name": "Eng"}

    def status_of(identity):
        return receiver.send(ca=authority.file, identity=identity).status

    assert status_of(clients.issue("ci.test", **subject)) == 200
    assert receiver.taken().sender == "CN=ci,OU=Eng,O=Acme"
    assert status_of(None) == status_of(strangers.issue("ci.test", **subject)) == 503
    shutil.copy(strangers.file, clients.file)
    assert status_of(clients.issue("ci.test", **subject)) == 503
    assert receiver.exports.empty()
    assert status_of(strangers.issue("ci.test", **subject)) == 200


def test_pem_works_inline_and_as_windows_saves_it(listen, transport, authority):
    files = authority.issue("127.0.0.1")
    inline = {key.replace("file", "pem"): Path(path).read_text() for key, path in files.items()}
    for path in map(Path, files.values()):
        path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    for tls in (inline, files):
        assert listen(transport, tls=tls).send(ca=authority.file).status == 200


def test_wrong_tls_files_are_named(listen, transport, authority):
    files = authority.issue("localhost")
    for change, cause in [
        ({"key_file": authority.issue("other")["key_file"]}, "not a certificate and its key"),
        ({"key_file": authority.directory / "gone"}, "gone cannot be read"),
        ({"client_ca_file": files["key_file"]}, "holds no CA certificate"),
    ]:
        with pytest.raises(SetupError, match=cause):
            listen(transport, tls=files | change)


def test_versions_and_cipher_suites_take_effect(listen, authority):
    def handshake(**tls):
        port = listen(tls=authority.issue("localhost") | tls).port
        client = ssl.create_default_context(cafile=authority.file)
        client.maximum_version = ssl.TLSVersion.TLSv1_2
        plain = socket.create_connection(("127.0.0.1", port), timeout=10)
        with client.wrap_socket(plain, server_hostname="localhost") as connection:
            return connection.cipher()[0]

    for suite, name in [
        ("TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "ECDHE-ECDSA-AES128-GCM-SHA256"),
        ("TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256", "ECDHE-ECDSA-CHACHA20-POLY1305"),
    ]:
        assert handshake(cipher_suites=[suite]) == name
    with pytest.raises(OSError):
        handshake(min_version=1.3)
    with pytest.raises(SetupError, match="TLS_RSA_WITH_RC4_128_SHA is unknown or not safe"):
        handshake(cipher_suites=["TLS_RSA_WITH_RC4_128_SHA"])


def test_a_certificate_with_no_subject_is_named_by_its_alternative_name():
    key, now = Ed25519PrivateKey.generate(), datetime.now(UTC)
    nobody = x509.Name([])
    name = x509.SubjectAlternativeName([x509.UniformResourceIdentifier("spiffe://corp.test/ci")])
    certificate = x509.CertificateBuilder(nobody, nobody, key.public_key(), 1, now, now)
    der = certificate.add_extension(name, critical=True).sign(key, None).public_bytes(Encoding.DER)
    assert Senders(HttpConfig(), {}).identify("", der) == "spiffe://corp.test/ci"


def test_a_connection_that_opens_during_a_stop_is_hung_up_on(listen, authority):
    receiver = listen(tls=authority.issue("127.0.0.1"))
    client = ssl.create_default_context(cafile=authority.file)
    with closing(HTTPSConnection("127.0.0.1")) as late, receiver.connect() as plain:
        # Connections are accepted in order, so after this the first is in its handshake.
        assert receiver.send(ca=authority.file).status == 200
        receiver.stop(0)
        with pytest.raises(OSError):
            late.sock = client.wrap_socket(plain, server_hostname="127.0.0.1")
            late.request("POST", "/v1/logs", b"{}", {"Content-Type": "application/json"})
            late.getresponse()
    assert receiver.refused == []
