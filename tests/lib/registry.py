"""registry.py PORT LOG: serves one package, "dep", to npm, Python, Cargo, Go and Maven clients.

Each download of the package itself adds a line to LOG; what is only metadata does not.
"""
import base64
import hashlib
import http.server
import io
import json
import sys
import tarfile
import zipfile

PORT, LOG = int(sys.argv[1]), sys.argv[2]
URL = f'http://127.0.0.1:{PORT}'
packages = {}
metadata = {}


def tarball(top, files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode='w:gz') as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f'{top}/{name}')
            entry.size, entry.mtime = len(text), 1700000000
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, 'w') as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def publish_npm():
    versions = {}
    for version in '1.0.0', '2.0.0':
        manifest = {'name': 'dep', 'version': version}
        path = f'/npm/dep/-/dep-{version}.tgz'
        data = tarball('package', {'package.json': json.dumps(manifest), 'index.js': f'module.exports = "{version}"'})
        packages[path] = data
        versions[version] = {**manifest, 'dist': {
            'tarball': URL + path,
            'shasum': hashlib.sha1(data).hexdigest(),
            'integrity': 'sha512-' + base64.b64encode(hashlib.sha512(data).digest()).decode()}}
    metadata['/npm/dep'] = json.dumps({
        'name': 'dep', 'versions': versions, 'dist-tags': {'latest': '2.0.0'},
        'time': dict.fromkeys(versions, '2020-01-01T00:00:00.000Z')})


def publish_python():
    name = 'dep-1.0-py3-none-any.whl'
    files = {
        'dep.py': 'VALUE = 42\n',
        'dep-1.0.dist-info/METADATA': 'Metadata-Version: 2.1\nName: dep\nVersion: 1.0\n',
        'dep-1.0.dist-info/WHEEL': 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n'}
    record = 'dep-1.0.dist-info/RECORD'
    data = zipped({**files, record: ''.join(f'{each},,\n' for each in [*files, record])})
    packages[f'/python/{name}'] = data
    metadata['/python/dep/'] = \
        f'<!DOCTYPE html><a href="{URL}/python/{name}#sha256={hashlib.sha256(data).hexdigest()}">{name}</a>'


def publish_cargo():
    data = tarball('dep-1.0.0', {
        'Cargo.toml': '[package]\nname = "dep"\nversion = "1.0.0"\n', 'src/lib.rs': 'pub const VALUE: u8 = 42;'})
    packages['/cargo/crates/dep/1.0.0/download'] = data
    metadata['/cargo/config.json'] = json.dumps({'dl': f'{URL}/cargo/crates'})
    metadata['/cargo/3/d/dep'] = json.dumps({
        'name': 'dep', 'vers': '1.0.0', 'deps': [], 'features': {}, 'cksum': hashlib.sha256(data).hexdigest()})


def publish_go():
    module, start = 'module example.com/dep\n', '/go/example.com/dep/@v/v1.0.0'
    packages[f'{start}.zip'] = zipped({
        'example.com/dep@v1.0.0/go.mod': module, 'example.com/dep@v1.0.0/dep.go': 'package dep\nconst Value = 42\n'})
    metadata[f'{start}.mod'] = module
    metadata[f'{start}.info'] = '{"Version": "v1.0.0"}'


def publish_maven():
    path = '/maven/example/dep/1.0/dep-1.0.pom'
    packages[path] = (b'<project><modelVersion>4.0.0</modelVersion><groupId>example</groupId>'
                      b'<artifactId>dep</artifactId><version>1.0</version><packaging>pom</packaging></project>')
    metadata[f'{path}.sha1'] = hashlib.sha1(packages[path]).hexdigest()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        body = metadata[self.path].encode() if self.path in metadata else packages.get(self.path, b'')
        self.send_response(200 if body else 404)
        self.send_header('Content-Length', str(len(body)))
        self.send_header('Content-Type', 'text/html' if self.path.endswith('/') else 'application/json')
        if self.path in packages:
            self.send_header('Cache-Control', 'public, max-age=31536000, immutable')
        self.end_headers()
        return body

    def do_GET(self):
        if self.path in packages:
            with open(LOG, 'a') as log:
                print(self.path, file=log)
        self.wfile.write(self.do_HEAD())


for publish in publish_npm, publish_python, publish_cargo, publish_go, publish_maven:
    publish()
http.server.ThreadingHTTPServer(('127.0.0.1', PORT), Handler).serve_forever()
