"""publish.py DIRECTORY URL FORMAT NAME VERSION [VALUE]: adds a package to the source that serve.py serves at URL.

The package holds VALUE, by default its version, where a program of that ecosystem can read it.
"""
import base64
import hashlib
import io
import json
import pathlib
import sys
import tarfile
import zipfile

DIRECTORY, URL, FORMAT, NAME, VERSION = pathlib.Path(sys.argv[1]), *sys.argv[2:6]
VALUE = sys.argv[6] if len(sys.argv) > 6 else VERSION


def write(name, data):
    path = DIRECTORY / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else json.dumps(data).encode())
    return f'{URL}/{name}'


def read(name, default):
    path = DIRECTORY / name
    return json.loads(path.read_text()) if path.exists() else default


def tarball(files, top='', compression='gz'):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=f'w:{compression}', format=tarfile.USTAR_FORMAT) as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(top + name)
            entry.size, entry.mtime = len(text), 1700000000
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, 'w') as archive:
        for name, text in files.items():
            entry = zipfile.ZipInfo(name, (2020, 1, 1, 0, 0, 0))
            entry.external_attr = 0o100755 << 16
            archive.writestr(entry, text)
    return data.getvalue()


def npm():
    manifest = {'name': NAME, 'version': VERSION, 'main': 'lib/index.js'}
    data = tarball({'package.json': json.dumps(manifest), 'lib/index.js': f'module.exports = "{VALUE}"\n'}, 'package/')
    url = write(f'npm/{NAME}/-/{NAME.split("/")[-1]}-{VERSION}.tgz', data)
    index = read(f'npm/{NAME}/index', {'name': NAME, 'versions': {}})
    index['versions'][VERSION] = {**manifest, 'dist': {
        'tarball': url, 'integrity': 'sha512-' + base64.b64encode(hashlib.sha512(data).digest()).decode()}}
    write(f'npm/{NAME}/index', {**index, 'dist-tags': {'latest': VERSION}})


def composer():
    url = write(f'composer/{NAME}-{VERSION}.zip', zipped({'composer.json': '{}', 'value': VALUE + '\n'}))
    index = read('composer/packages.json', {'packages': {}})
    index['packages'].setdefault(NAME, {})[VERSION] = {
        'name': NAME, 'version': VERSION, 'dist': {'type': 'zip', 'url': url}}
    write('composer/packages.json', index)


def nuget():
    description = (f'<package><metadata><id>{NAME}</id><version>{VERSION}</version><authors>Test</authors>'
                   '<description>Test</description></metadata></package>')
    files = {f'{NAME}.nuspec': description, 'value': VALUE + '\n'}
    versions = read(f'nuget/{NAME}/index.json', {}).get('versions', [])
    write(f'nuget/{NAME}/{VERSION}/{NAME}.{VERSION}.nupkg', zipped(files))
    write(f'nuget/{NAME}/index.json', {'versions': [*versions, VERSION]})
    write('nuget/index.json', {
        'version': '3.0.0', 'resources': [{'@id': f'{URL}/nuget/', '@type': 'PackageBaseAddress/3.0.0'}]})


def conda():
    record = {'name': NAME, 'version': VERSION, 'build': '0', 'build_number': 0, 'depends': [], 'noarch': 'generic',
              'subdir': 'noarch'}
    content, file = VALUE + '\n', f'{NAME}-{VERSION}-0.tar.bz2'
    paths = [{'_path': f'share/{NAME}', 'path_type': 'hardlink', 'size_in_bytes': len(content),
              'sha256': hashlib.sha256(content.encode()).hexdigest()}]
    data = tarball({'info/index.json': json.dumps(record),
                    'info/paths.json': json.dumps({'paths': paths, 'paths_version': 1}),
                    f'share/{NAME}': content}, compression='bz2')
    write(f'conda/noarch/{file}', data)
    index = read('conda/noarch/repodata.json', {'info': {'subdir': 'noarch'}, 'packages': {}})
    index['packages'][file] = {**record, 'size': len(data), 'sha256': hashlib.sha256(data).hexdigest()}
    write('conda/noarch/repodata.json', index)


def terraform():
    start = f'terraform/example.test/test/{NAME}'
    url = write(f'{start}/{VERSION}.zip', zipped({f'terraform-provider-{NAME}_v{VERSION}': VALUE + '\n'}))
    archive = {'url': url.split('/')[-1]}
    write(f'{start}/{VERSION}.json', {'archives': {'linux_amd64': archive, 'linux_arm64': archive}})
    write(f'{start}/index.json', {'versions': {**read(f'{start}/index.json', {}).get('versions', {}), VERSION: {}}})


def hackage():
    description = (f'cabal-version: 1.12\nname: {NAME}\nversion: {VERSION}\nbuild-type: Simple\n'
                   'library\n  exposed-modules: Dep\n  build-depends: base\n  default-language: Haskell2010\n')
    write(f'hackage/package/{NAME}-{VERSION}.tar.gz', tarball(
        {f'{NAME}.cabal': description, 'Dep.hs': f'module Dep where\nvalue = "{VALUE}"\n'}, f'{NAME}-{VERSION}/'))
    index = {**read('hackage/descriptions', {}), f'{NAME}/{VERSION}/{NAME}.cabal': description}
    write('hackage/descriptions', index)
    write('hackage/00-index.tar.gz', tarball(index))


def zig():
    write(f'zig/{NAME}-{VERSION}.tar.gz', tarball({'value': VALUE + '\n'}, f'{NAME}/'))


def archive():
    """NAME is the archive's path, and VALUE has the names of its files, each a script that prints the version."""
    files = dict.fromkeys(VALUE.split(), f'#!/bin/sh\necho {VERSION}\n')
    write(NAME, zipped({name: json.dumps({'version': VERSION}) if name.endswith('.json') else text
                        for name, text in files.items()}))


{each.__name__: each for each in (npm, composer, nuget, conda, terraform, hackage, zig, archive)}[FORMAT]()
