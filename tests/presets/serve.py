"""serve.py PORT DIRECTORY LOG [CERTIFICATE KEY]: serves the files that publish.py wrote, as a package source would.

A directory stands for its file named "index". Each file that is sent adds its path to LOG. A path with a whole version
in it is declared immutable, and any other may be kept for an hour, so a stale list of versions would be noticed.
"""
import http.server
import pathlib
import re
import ssl
import sys
import urllib.parse

PORT, DIRECTORY, LOG = int(sys.argv[1]), pathlib.Path(sys.argv[2]), sys.argv[3]
TYPES = {'.json': 'application/json', '.js': 'text/javascript', '': 'application/json'}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = urllib.parse.unquote(urllib.parse.urlsplit(self.path).path)
        path = DIRECTORY / name.lstrip('/')
        path = path / 'index' if path.is_dir() else path
        if not path.is_file():
            self.send_error(404)
            return b''
        body = path.read_bytes()
        is_final = re.search(r'\d\.\d\.\d', name)
        self.send_response(200)
        self.send_header('Content-Length', str(len(body)))
        self.send_header('Content-Type', TYPES.get(path.suffix, 'application/octet-stream'))
        self.send_header('Cache-Control', 'public, max-age=31536000, immutable' if is_final else 'public, max-age=3600')
        self.end_headers()
        if self.command == 'GET':
            with open(LOG, 'a') as log:
                print(name, file=log)
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


server = http.server.ThreadingHTTPServer(('127.0.0.1', PORT), Handler)
if len(sys.argv) > 4:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*sys.argv[4:6])
    server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
