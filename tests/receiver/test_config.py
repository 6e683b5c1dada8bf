import pytest
from pydantic import ValidationError

from seamgate.receiver.config import ReceiverConfig

FILES = {"cert_file": "a.crt", "key_file": "a.key"}


def load(**protocols):
    return ReceiverConfig.model_validate({"protocols": protocols})


def test_only_a_named_protocol_listens():
    listeners = load(grpc=None).listeners
    assert {name: each.endpoint for name, each in listeners.items()} == {"grpc": "localhost:4317"}
    with pytest.raises(ValidationError, match="needs http, grpc or both"):
        load()


@pytest.mark.parametrize("endpoint", ["0.0.0.0:4318", ":4318", "[::]:4318", "gateway.test:4318"])
def test_listening_beyond_loopback_needs_authentication_or_consent(transport, endpoint):
    for unsafe in ({}, {"tls": FILES}):
        with pytest.raises(ValidationError, match="allow_unauthenticated"):
            load(**{transport: {"endpoint": endpoint} | unsafe})
    for safe in (
        {"auth": {"authenticator": "bearertokenauth"}},
        {"tls": FILES | {"client_ca_file": "ca.pem"}},
        {"allow_unauthenticated": True},
    ):
        assert load(**{transport: {"endpoint": endpoint} | safe}).listeners[transport]


@pytest.mark.parametrize(
    ("transport", "keys", "cause"),
    [
        ("http", {"endpoint": "http://localhost:4318"}, "must be host:port"),
        ("http", {"endpoint": "localhost:70000"}, "must be host:port"),
        ("http", {"include_metadata": True}, "would pass unredacted"),
        ("http", {"traces_url_path": "/v1/logs"}, "same URL path"),
        ("http", {"tls": {"cert_file": "a.crt"}}, "a certificate and its key together"),
        ("http", {"tls": FILES | {"min_version": "1.0"}}, "must be 1.2 or 1.3"),
        ("http", {"tls": FILES | {"ca_file": "ca.pem"}}, "client_ca_file"),
        ("grpc", {"tls": FILES | {"min_version": 1.3}}, "receive over http"),
        ("grpc", {"middlewares": []}, r"middlewares\n.*is not supported\. Put a proxy"),
    ],
)
def test_what_cannot_take_effect_is_refused_by_name(transport, keys, cause):
    with pytest.raises(ValidationError, match=cause):
        load(**{transport: keys})
