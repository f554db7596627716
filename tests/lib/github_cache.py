"""github_cache.py DIR CONTAINER: stands in for version 2 of GitHub's cache service, on a free loopback port.

The bytes are in CONTAINER, the SAS URL of an Azure container. The service's URL is written to DIR/url. Each entry is
a file in DIR/entries, which a test may read or remove; and DIR/origin, if there is one, replaces the container's
origin in the URLs that are handed out. A token is "TOKEN" or "TOKEN.REF", and a ref also reads the entries of main.
"""
import hashlib
import http.client
import http.server
import itertools
import json
import pathlib
import sys
import threading
import urllib.parse
import uuid

TOKEN = "runtime-7c41e0"
SERVICE = "/twirp/github.actions.results.api.v1.CacheService/"

home = pathlib.Path(sys.argv[1])
container = urllib.parse.urlsplit(sys.argv[2])
numbers = itertools.count(1)
lock = threading.Lock()


class Refusal(Exception):
    pass


def entries(ref, version):
    """Newest first."""
    for path in sorted((home / "entries").iterdir(), reverse=True):
        entry = json.loads(path.read_text())
        if (entry["ref"], entry["version"]) == (ref, version):
            yield entry


def record(entry):
    (home / "entry").write_text(json.dumps(entry) + "\n")
    (home / "entry").rename(home / "entries" / f"{entry['id']:06}")


def named(ref, request):
    return next((e for e in entries(ref, request["version"]) if e["key"].lower() == request["key"].lower()), None)


def blob_path(entry):
    return f"{container.path}/{entry['blob']}?{container.query}"


def blob_url(entry):
    origin = home / "origin"
    return (origin.read_text().strip() if origin.exists() else f"http://{container.netloc}") + blob_path(entry)


def blob_size(entry):
    connection = http.client.HTTPConnection(container.netloc)
    connection.request("HEAD", blob_path(entry))
    reply = connection.getresponse()
    connection.close()
    return int(reply.headers["Content-Length"]) if reply.status == 200 else None


def create(ref, request):
    if named(ref, request):
        raise Refusal(409, "already_exists", "cache entry with the same key, version, and scope already exists")
    entry = {"id": next(numbers), "ref": ref, "key": request["key"], "version": request["version"],
             "blob": uuid.uuid4().hex, "size": None}
    record(entry)
    return {"ok": True, "signed_upload_url": blob_url(entry)}


def finalize(ref, request):
    entry = named(ref, request)
    size = request.get("size_bytes", request.get("sizeBytes"))
    if not entry or entry["size"] is not None:
        raise Refusal(404, "not_found", "no such reservation")
    if size != str(blob_size(entry)):
        return {"ok": False, "message": "the size is not that of the upload"}
    record({**entry, "size": int(size)})
    return {"ok": True, "entry_id": str(entry["id"])}


def look_up(ref, request):
    for scope in (ref, "main"):
        whole = [entry for entry in entries(scope, request["version"]) if entry["size"] is not None]
        for key in keys_of(request):
            matches = [entry for entry in whole if entry["key"].lower().startswith(key.lower())]
            if matches:
                entry = min(matches, key=lambda match: len(match["key"]) != len(key))
                return {"ok": True, "signed_download_url": blob_url(entry), "matched_key": entry["key"]}
    return {}


def keys_of(request):
    return [request["key"], *request.get("restore_keys", request.get("restoreKeys", []))]


METHODS = {"CreateCacheEntry": create, "FinalizeCacheEntryUpload": finalize, "GetCacheEntryDownloadURL": look_up}


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self, request):
        token, _, ref = self.headers.get("Authorization", "").partition(".")
        method = METHODS.get(self.path.removeprefix(SERVICE))
        keys = keys_of(request)
        if token != f"Bearer {TOKEN}":
            raise Refusal(401, "unauthenticated", "bad token")
        if not method or not self.headers.get("Content-Type", "").startswith("application/json"):
            raise Refusal(404, "bad_route", "no such method")
        if len(keys) > 10 or any("," in key or not 0 < len(key) <= 512 for key in keys):
            raise Refusal(400, "invalid_argument", "bad key")
        if len(bytes.fromhex(request["version"])) != hashlib.sha256().digest_size:
            raise Refusal(400, "invalid_argument", "bad version")
        with lock:
            return method(ref or "main", request)

    def do_POST(self):
        try:
            status, reply = 200, self.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        except Refusal as refusal:
            status, reply = refusal.args[0], {"code": refusal.args[1], "msg": refusal.args[2]}
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, address):
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, address)


(home / "entries").mkdir(exist_ok=True)
server = Server(("127.0.0.1", 0), Handler)
(home / "url.new").write_text(f"http://127.0.0.1:{server.server_port}/")
(home / "url.new").rename(home / "url")
server.serve_forever()
