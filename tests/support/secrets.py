"""Fake secrets, built at run time so that no scanner trips on the repository.

Each function gives the same value for the same seed, and a different one for another seed.
"""

import base64
import json
import random
import string
import textwrap

ALPHANUMERIC = string.ascii_letters + string.digits
URL_SAFE = ALPHANUMERIC + "-_"
HEX = "0123456789abcdef"


def chars(count, alphabet=ALPHANUMERIC, seed=0):
    return "".join(random.Random(f"{seed}/{count}/{alphabet}").choices(alphabet, k=count))


def github_token(seed=0):
    """Found as `github-token`."""
    return "gh" + "p_" + chars(36, seed=seed)


def deepseek_key(seed=0):
    """Found as `api-key`."""
    return "sk" + "-" + chars(32, HEX, seed)


def aws_access_key(seed=0):
    """Found as `aws-access-key`."""
    return "AK" + "IA" + chars(16, string.ascii_uppercase + "234567", seed)


def aws_secret_key(seed=0):
    """Found by its label, or beside an access key id."""
    return chars(40, ALPHANUMERIC + "+/", seed)


def jwt(seed=0):
    """Found as `jwt`."""
    parts = ({"alg": "HS256", "typ": "JWT"}, {"sub": chars(12, seed=seed), "iat": 1700000000})
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in parts)
    return ".".join([*(part.decode() for part in encoded), chars(43, URL_SAFE, seed)])


def password(seed=0):
    """A human-chosen password, which only its context gives away."""
    word = random.Random(seed).choice(["Maple", "Harbor", "Tiger", "Velvet", "Comet"])
    return f"{word}!{chars(4, string.digits, seed)}{chars(3, string.ascii_lowercase, seed)}"


def private_key(seed=0, label="RSA PRIVATE KEY"):
    """A PEM block, found as `private-key`. Its body has a key's shape, and is no key."""
    der = bytes.fromhex("308204a40201000282010100") + random.Random(seed).randbytes(1180)
    body = textwrap.wrap(base64.b64encode(der).decode(), 64)
    return "\n".join([f"-----BEGIN {label}-----", *body, f"-----END {label}-----"])


def card_number(seed=0, prefix="4", length=16):
    """Found as `card-number`."""
    digits = prefix + chars(length - len(prefix) - 1, string.digits, seed)
    total = sum(sum(divmod(int(d) * (2 - i % 2), 10)) for i, d in enumerate(reversed(digits)))
    return digits + str(-total % 10)


def iban(seed=0, country="DE", length=22):
    """Found as `iban`."""
    account = chars(length - 4, string.digits, seed)
    number = int("".join(str(int(char, 36)) for char in f"{account}{country}00"))
    return f"{country}{98 - number % 97:02}{account}"
