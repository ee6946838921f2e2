"""How S3-compatible stores are reported to differ from S3, for a proxy to imitate.

Each takes a request, and gives the store's own reply or None to pass the request on.
"""


def refusal(status, code):
    body = f"<Error><Code>{code}</Code><Message>testing-secret-key</Message></Error>"
    return status, body.encode()


def keeps_chunk_framing(request):
    for name in ("Content-Encoding", "X-Amz-Decoded-Content-Length", "X-Amz-Trailer"):
        del request.headers[name]
    if "STREAMING" in request.headers.get("X-Amz-Content-SHA256", ""):
        del request.headers["X-Amz-Content-SHA256"]
        del request.headers["X-Amz-Sdk-Checksum-Algorithm"]


def ceph(request):
    is_quoted = request.headers.get("If-Match", "").startswith('"')
    return refusal(412, "PreconditionFailed") if is_quoted else None


def r2(request):
    is_quoted = request.headers.get("If-Match", '"').startswith('"')
    return None if is_quoted else refusal(412, "PreconditionFailed")


def backblaze(request):
    has_condition = "If-Match" in request.headers or "If-None-Match" in request.headers
    return refusal(501, "NotImplemented") if has_condition else None


QUIRKS = {"https": keeps_chunk_framing, "ceph": ceph, "r2": r2, "backblaze": backblaze}
