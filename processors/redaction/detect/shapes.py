"""Tells random strings from names, and real values from placeholders."""

from seamgate.processors.redaction.detect.finding import regex

UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"

_PART = regex(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[\x80-\xff]+")
_UNSAYABLE = regex(r"(?i)^[^aeiouy]+$|[^aeiouy]{6}|q[^ul]|[jvxz][jkqvxz]|[bcfghkmpw][qxz]")
_ABBREVIATIONS = frozenset(
    b"id db js ts to of in on is by or at as my no io os ui ip pw ok up v1 v2 "
    b"http https html xml sql ssl tls ssh jwt pwd cfg ctx str src dst msg tmp std npm rpc".split()
)
_HEX = regex(r"(?:0x)?(?:[0-9a-f]+|[0-9A-F]+)\Z")

_REFERENCE = regex(
    r"""(?x)
      .*? (?: \$\{[\w#!{ ] .* \} | \$\([a-zA-Z_<][\w.-]*[ )] | \{\{ .* \}\} | \{% | <% .* %>
            | \{[A-Za-z_]{2}[\w.]*[}(\[!:] | \{\d?\} | %\(\w+\)[sr] | \\\([a-z]\w*\) )
    | \[REDACTED:[a-z_-]+(?::[0-9a-f]{16})?\]\Z | \$[{(] | \{\{ | <[%?]
    | (?: [\w.-]*[-_:/.=] )? (?:
          (?: \$ (?: [A-Z_][A-Z0-9_]* | [A-Za-z_]+\d? | \d\d? | [@*] ) (?:(?:->|[-.:/\[]).*)? )+
        | %[A-Za-z_]\w*% | %[-+\#.\d]*[svqdxr@] | <[^<>]*>? ) \Z
    | (?: \[[A-Za-z_ :-]*\] | \([A-Za-z_ ]*\) | @\w+@ | __\w+__ | [:@][a-z][A-Za-z_]* | !\w+! ) \Z
    | (?: env|file|vault|op|ssm|sm|secretref|ref\+\w+|keyring|classpath|arn ):\S | ENC[(\[]
    | (?: process\.env | os\.environ | import\.meta\.env ) \b
    """
)
_FILLER = regex(r"(?i)x{3,}|\*+|\.{2,}|#{3,}|0{6,}|…|•|●")
_CREDENTIAL_WORDS = frozenset(
    b"password passwd passphrase pass pwd pw secret token key apikey credential credentials "
    b"auth authorization bearer basic jwt cookie".split()
)
_ASKING_WORDS = frozenset(
    b"your yours here insert replace replaceme paste enter put placeholder changeme change "
    b"todo tbd fixme redacted removed masked hidden omitted filtered scrubbed".split()
)
_PLAIN_WORDS = (
    _CREDENTIAL_WORDS
    | _ASKING_WORDS
    | frozenset(
        b"a an the this me my it to with in goes please some new old current own real actual api "
        b"access refresh id client app user username name db database private value string str "
        b"example sample dummy fake test mock none null nil undefined empty unset not set na n x "
        b"true false yes no on off required optional default unknown confirm include omit same "
        b"origin text sk ghp xoxb proj ant live".split()
    )
)
_TRANSLATIONS = regex(
    "(?i)(?:mot de passe|passwort|kennwort|contraseña|senha|wachtwoord|hasło|пароль|Пароль)$"
)
_FILE = regex(
    r"(?:~|\.\.?|[A-Za-z]:)?[/\\]+[\w.*-]*(?:[/\\]+[\w.@* -]*)*\Z|\w+://[^@]*\Z"
    r"|[\w./-]+\.(?:pem|key|crt|json|ya?ml|txt|env|p12|pfx|jks|html?|py|[jt]sx?|go|php|md)\Z"
)


def words(name: bytes) -> list[bytes]:
    """The lower-case parts of a name in any convention: `dbPassword`, `DB_PASSWORD`."""
    return [part.lower() for part in _PART.findall(name)]


def is_wordy(value: bytes) -> bool:
    """Whether a value is mostly words, as names are and as generated secrets are not."""
    parts = words(value[:200])
    if _HEX.match(value) and len(parts) > 1:
        return False
    sayable = sum(
        len(part)
        for part in parts
        if part in _ABBREVIATIONS or (3 <= len(part) <= 16 and not _UNSAYABLE.search(part))
    )
    return sayable * 10 >= sum(map(len, parts)) * 7


def is_random(value: bytes) -> bool:
    """Whether a value could have come from a generator."""
    return len(set(value[:200])) >= min(len(value) // 2, 6) and not is_wordy(value)


def is_hex(value: bytes) -> bool:
    return _HEX.match(value) is not None


def is_location(value: bytes) -> bool:
    """Whether a value is a path or an address, which tells where a secret is and not what."""
    return _FILE.match(value) is not None and (b"." in value or is_wordy(value))


def is_placeholder(value: bytes) -> bool:
    """Whether a value is wholly a stand-in: a reference, a mask, or words such as YOUR_KEY."""
    if _REFERENCE.match(value[:200]) or _TRANSLATIONS.match(value):
        return True
    visible, masks = _FILLER.subn(b" ", value)
    parts = words(visible)
    if masks and len(visible) * 2 <= len(value) + 4 and max(map(len, visible.split() or [b""])) < 9:
        return True
    if _PLAIN_WORDS.issuperset(parts):
        # People do choose "my-secret-pw", but not "your-secret-pw".
        chosen = b"secret" in parts and parts[-1].startswith(b"p") and value.islower()
        return not (chosen or _has_symbol(visible)) or not _ASKING_WORDS.isdisjoint(parts)
    asks = parts[0] in (b"your", b"insert", b"replace", b"paste") or parts[-1] == b"here"
    if asks and len(parts) > 1 and all(part.isalpha() for part in parts):
        return True
    return visible.lower() in (b"yourpassword", b"yourapikey", b"yourtoken", b"yoursecret")


_has_symbol = regex(r"[A-Za-z][!@#$%^&]").search


def is_credential_name(value: bytes) -> bool:
    """Whether a value is the name of a variable that holds a secret, such as OPENAI_API_KEY."""
    return bool(_CONSTANT.match(value)) and not _CREDENTIAL_WORDS.isdisjoint(words(value))


_CONSTANT = regex(r"[A-Z][A-Z0-9]*(?:_[A-Z]+)+\Z|X(?:-[A-Za-z]+)+\Z")
