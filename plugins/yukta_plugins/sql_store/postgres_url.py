"""The connection options and the schema that a PostgreSQL URL names."""

import re
from urllib.parse import parse_qsl, quote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict

from yukta import Invalid

# It does not quote the URL, because any part of a malformed one may be the password.
_FORM = (
    "the store's URL is not of the form postgresql://user:password@host:port/database?schema=name,"
    " with libpq's options; percent-encode any odd character"
)
_JAVA_NAMES = {"currentSchema": "schema", "sslMode": "sslmode", "sslRootCert": "sslrootcert"}


def read_url(url: str) -> tuple[dict[str, str], str]:
    address, _, query = url.strip().partition("://")[2].partition("?")
    given = {_JAVA_NAMES.get(name, name): value for name, value in parse_qsl(query)}
    schema, rest = given.pop("schema", "yukta"), urlencode(given, quote_via=quote)
    try:
        options = {k: str(v) for k, v in conninfo_to_dict(f"postgresql://{address}?{rest}").items()}
    except (psycopg.Error, ValueError):
        raise Invalid(_FORM) from None
    is_misread = "@" in options.get("dbname", "") + options.get("host", "")
    if is_misread or not re.fullmatch("[0-9,]*", options.get("port", "")):
        raise Invalid(_FORM)
    if not re.fullmatch(r"\w{1,63}", schema, re.ASCII):
        raise Invalid("the store's schema is a name of up to 63 letters, digits and underscores")
    return options, schema
