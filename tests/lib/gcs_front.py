"""gcs_front.py PORT MINIO: what sets Google Cloud Storage's XML API apart from S3's, in front of a MinIO.

The buckets must be open to all in MinIO, since who may use them is decided here. A token that starts with
"ya29.write" may do anything, and one that starts with "ya29.read" may read, as may anybody in a bucket whose
name starts with "public".
"""

import http.client
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

CONDITION = "x-goog-if-generation-match"
S3_CONDITIONS = ("if-match", "if-none-match")
DELETING = threading.Lock()

Headers = dict[str, str]
Reply = tuple[int, Headers, bytes]


def refusal(status: int, code: str, message: str = "Refused.") -> Reply:
    return status, {}, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()


def ask_minio(method: str, target: str, headers: Headers, body: bytes = b"") -> Reply:
    connection = http.client.HTTPConnection(urlsplit(sys.argv[2]).netloc)
    try:
        connection.request(method, target, body, {
            name.replace("x-goog-meta-", "x-amz-meta-"): value for name, value in headers.items()})
        reply = connection.getresponse()
        given = {name.lower().replace("x-amz-meta-", "x-goog-meta-"): value for name, value in reply.getheaders()}
        kept = {name: value for name, value in given.items()
                if not name.startswith("x-amz-") and name not in ("connection", "transfer-encoding")}
        if "etag" in kept:
            kept["x-goog-generation"] = str(1 + zlib.crc32(kept["etag"].encode()))
        return reply.status, kept, reply.read()
    finally:
        connection.close()


def check_access(method: str, target: str, authorization: str) -> Reply | None:
    reads = method in ("GET", "HEAD")
    if authorization.startswith("Bearer ya29.write") or (reads and authorization.startswith("Bearer ya29.read")):
        return None
    if authorization and not authorization.startswith("Bearer ya29.read"):
        return refusal(401, "AuthenticationRequired")
    if reads and target.startswith("/public"):
        return None
    return refusal(403, "AccessDenied")


def delete(target: str, generation: str | None) -> Reply:
    with DELETING:
        status, headers, _ = ask_minio("HEAD", target, {})
        if status == 404:
            return refusal(404, "NoSuchKey")
        if generation is not None and generation != headers["x-goog-generation"]:
            return refusal(412, "PreconditionFailed")
        return ask_minio("DELETE", target, {})


def answer(method: str, target: str, headers: Headers, body: bytes) -> Reply:
    query = parse_qs(urlsplit(target).query, keep_blank_values=True)
    in_parts = "uploads" in query or "uploadId" in query
    generation = headers.pop(CONDITION, None)

    if denial := check_access(method, target, headers.pop("authorization", "")):
        return denial
    if any(name.startswith("x-amz-") for name in headers):
        return refusal(400, "ExcessHeaderValues")
    if in_parts and generation is not None:
        return refusal(400, "NotImplemented")
    if method in ("PUT", "POST") and "content-length" not in headers:
        return refusal(411, "MissingContentLength")
    if method not in ("GET", "HEAD"):
        headers = {name: value for name, value in headers.items() if name not in S3_CONDITIONS}
    if method == "DELETE" and not in_parts:
        return delete(target, generation)
    if generation == "0":
        headers["if-none-match"] = "*"
    return ask_minio(method, target, headers, body)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items() if name.lower() != "expect"}
        length = int(headers.get("content-length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            self.close_connection = True
            return
        status, headers, body = answer(self.command, self.path, headers, body)
        if self.command != "HEAD":
            headers["content-length"] = str(len(body))
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 256
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
