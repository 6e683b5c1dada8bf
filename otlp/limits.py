"""What one request may hold. Each limit is far above real use."""

from seamgate.otlp.errors import TooLarge

MAX_RECORDS = 200_000
"""Records in a request. Its resources and scopes count too."""

MAX_JSON_VALUES = 4_000_000
"""Members and elements in a JSON request. 64 MiB of the densest real records hold 3 million."""

MAX_NESTING = 220
"""Maps and arrays inside one another. A record that nests deeper is withheld."""


def check_count(parts: int) -> None:
    if parts > MAX_RECORDS:
        raise TooLarge(f"the request holds more than {MAX_RECORDS:,} records, scopes and resources")
