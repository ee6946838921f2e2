"""Telling an unmarked secret by its name, or by the look of a text that holds one."""

import re
from functools import lru_cache
from typing import Any

_NOUNS = (
    r"password|passwd|passphrase|secret|token|credential|plaintext|connection_?string"
    r"|kube_?(admin_)?config|secret_(string|binary|data|value)|(^|_|db)(pass|pwd|psk)"
    r"|(private|secret|api|access|auth|master|primary|secondary|shared|account|client|license"
    r"|encryption|signing|customer|jwt|hmac|instrumentation)_?key"
)
# Each of those nouns, and each pattern below, holds one of these.
_TELLTALES = (
    *(b"pass", b"secret", b"token", b"credential", b"plaintext", b"connection", b"kube"),
    *(b"pwd", b"psk", b"key", b"authorization", b"@"),
)
_TELLTALE = re.compile("|".join(map(bytes.decode, _TELLTALES)))  # It is slow with IGNORECASE.
_REACH = 800  # No pattern below spans more characters, unless it is padded with spaces.
_FORMS = r"wo|raw|pem|openssh|pkcs8|json|data|b64|base64|hash|value|v?[0-9]+"
_VARIANTS = r"base|prod|production|prd|live|stag(e|ing)|stg|dev|test|qa|uat|old|new|ro|rw"
# The end of a name decides: `master_password` is a secret, `password_length` is not.
_ENDS_IN_SECRET = re.compile(rf"({_NOUNS})s?(_({_FORMS}|{_VARIANTS}))*$")
# A password, or a variable in capitals, may be followed by anything but a word that describes it.
_PASSWORD_FIRST = re.compile(r"(password|passwd|passphrase)s?_(?P<rest>.+)")
_SECRET_FIRST = re.compile(rf"({_NOUNS})s?_(?P<rest>.+)")
_DESCRIBES = re.compile(
    r"(^|_)(arn|id|name|file|path|dir|url|uri|endpoint|host|port|region|type|kind|mode|method"
    r"|source|ref|reference|version|length|len|size|count|min|max|minimum|maximum|polic(y|ie)|ttl"
    r"|age|days|hours|minutes|seconds|time|timeout|date|at|used|changed?|expir[a-z]+|lifetime"
    r"|validity|rotation|reuse|reset|history|enabled?|disabled?|required?|auth[a-z]*|algorithm"
    r"|encryption|complexity|format|header|prefix|param(eter)?|location|provider|manager|store"
    r"|config[a-z]*|setting|status|user(name)?|field|env|var|attribute|issuer|audience)s?(_|$)"
)
_LABELS = ("name", "key", "parameterkey", "header_name", "headername")
_VALUES = ("value", "parametervalue", "header_value", "headervalue")

_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z0-9 ]{0,40}PRIVATE KEY")
_URL_PASSWORD = re.compile(
    r"://[^\s/:\"']{0,200}:(?![$<{]|[0-9]+/)[^\s@\"']{1,500}@|(?<![\w.-])[\w.-]+:[^\s@]{1,200}@tcp\("
)
_NAME = r"(?P<name>[A-Za-z_][\w.-]{0,80})"
_VALUE = r"""(?=[ \t]{0,20}\\?(?P<quote>["']?)(?P<value>[^\s"'\\,;&]{1,80}))"""
_ASSIGNMENTS = [
    re.compile(pattern + _VALUE)
    for pattern in (
        # NAME=value, `name: value` and "name": "value". A bare colon belongs to an ARN.
        rf"(?<![\w.-])-{{0,2}}{_NAME}"
        r"""(\\?["']?[ \t]{0,8}(=>?|:=)|\\?["'][ \t]{0,8}:|:[ \t])""",
        rf"(?<![\w.-]){_NAME}:\r?\n[ \t]{{1,80}}(?![ \t]|-[ \t]|[\w.-]+:)",  # YAML, a line below.
        rf"(?<![\w-])(--|ENV[ \t]){_NAME}[ \t](?![ \t]*-)",  # A flag, or a Dockerfile.
        rf"<{_NAME}>(?!<)",  # XML.
    )
]
# An entry such as Kubernetes has for a variable, in YAML or JSON, and in either order.
_LABEL = r"""\bname["']?:[ \t]*["']?(?P<name>[\w.-]{1,80})"""
_PAIRS = [
    re.compile(rf"""{_LABEL}["']?,?\s{{0,80}}["']?value["']?:"""),
    re.compile(
        rf"""(-[ \t]|\{{\s{{0,80}})["']?value["']?:[^\n]{{1,300}}?\s{{0,80}}["']?{_LABEL}"""
    ),
]
_REFERENCE = re.compile(r"\$[({A-Za-z_]|[\[{]")  # Between single quotes it is no reference.
_NO_VALUE = re.compile(r"\$\{|\{\{|(true|false|null|none|yes|no)\W*$|arn:", re.I)


@lru_cache(maxsize=4096)
def has_secret_name(name: str) -> bool:
    if not _TELLTALE.search(name[-80:].casefold()):
        return False
    name = re.sub(r"[-. ]", "_", name[-80:])
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
    if _ENDS_IN_SECRET.search(name.lower()) or _ENDS_IN_SECRET.search(words):
        return True
    found = (_SECRET_FIRST if name.isupper() else _PASSWORD_FIRST).search(words)
    return bool(found and not _DESCRIBES.search(found["rest"]))


def is_secret_entry(name: str, value: Any) -> bool:
    """An `authorization` of NONE or AWS_IAM is a setting, and any other is a header."""
    if _is_authorization(name):
        is_text = isinstance(value, str) and not re.fullmatch("[A-Z_]*", value)
        return is_text or (isinstance(value, list) and any(isinstance(v, str) for v in value))
    is_setting = isinstance(value, bool) or value in ("required", "optional")  # `http_tokens`.
    return has_secret_name(name) and not is_setting


def secret_keys(entry: dict[str, Any]) -> list[str]:
    """Those with a secret's name, and the value of one such as {name: DB_PASSWORD, value: ...}."""
    suspects, labels, values = _sorted_by_role(tuple(entry))
    if not suspects and not values:
        return []
    found = [key for key in suspects if is_secret_entry(key, entry[key])]
    for key in values:
        names = (entry[label] for label in labels)
        if any(isinstance(name, str) and is_secret_entry(name, entry[key]) for name in names):
            found.append(key)
    return found


@lru_cache(maxsize=1024)
def _sorted_by_role(keys: tuple[str, ...]) -> tuple[list[str], list[str], list[str]]:
    """Cached, since the instances of a resource all have the same keys."""
    return (
        [key for key in keys if has_secret_name(key) or _is_authorization(key)],
        [key for key in keys if key.lower() in _LABELS],
        [key for key in keys if key.lower() in _VALUES],
    )


def _is_authorization(name: str) -> bool:
    return name[-13:].lower() == "authorization"


def may_name_a_secret(source: str) -> bool:
    """False only if no name in this JSON or code, however it is escaped, can suggest a secret."""
    folded = source.casefold()
    return "\\u" in folded or any(word.decode() in folded for word in _TELLTALES)


def shows_a_secret(text: str) -> bool:
    """A private key, a URL with a password, or a script or a document that sets a secret."""
    return any(_shows_one_in(text, *span) for span in _suspect_spans(text))


def _suspect_spans(text: str) -> list[tuple[int, int]]:
    """The patterns are slow, so in a long text they read only what is near a telltale word."""
    if len(text) <= _REACH:
        return [(0, len(text))] if _TELLTALE.search(text.casefold()) else []
    lowered, blocks = text.encode("ascii", "replace").lower(), set[int]()
    for word in _TELLTALES:
        found = lowered.find(word)
        while found >= 0:
            blocks.add(block := found // _REACH)
            found = lowered.find(word, (block + 1) * _REACH)
    spans: list[tuple[int, int]] = []
    for block in sorted(blocks):
        start, end = max(block - 1, 0) * _REACH, (block + 2) * _REACH
        spans.append((spans.pop()[0] if spans and spans[-1][1] >= start else start, end))
    return spans


def _shows_one_in(text: str, start: int, end: int) -> bool:
    if _PRIVATE_KEY.search(text, start, end) or _URL_PASSWORD.search(text, start, end):
        return True
    pairs = (found for each in _PAIRS for found in each.finditer(text, start, end))
    assignments = (found for each in _ASSIGNMENTS for found in each.finditer(text, start, end))
    return any(has_secret_name(p["name"]) for p in pairs) or any(map(_sets_a_secret, assignments))


def _sets_a_secret(found: re.Match[str]) -> bool:
    value = found["value"]
    is_reference = _NO_VALUE.match(value) or (found["quote"] != "'" and _REFERENCE.match(value))
    return is_secret_entry(found["name"], value) and not is_reference
