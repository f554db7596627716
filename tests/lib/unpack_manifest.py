"""unpack_manifest.py STORE KEY DIR: restores an incremental cache by cachepipe-format(5) alone; checks its tables."""

import hashlib
import io
import os
import subprocess
import sys


class Input(io.BytesIO):
    def number(self, size):
        return int.from_bytes(self.read(size), "little")

    def string(self):
        return b"".join(iter(lambda: self.read(1), b"\0"))

    def each(self):
        return range(self.number(4))

    def varint(self):
        byte = self.read(1)[0]
        return byte if byte < 128 else byte - 128 + (self.varint() << 7)

    last = 0

    def delta(self):
        code = self.varint()
        self.last += -(code + 1) // 2 if code % 2 else code // 2
        return self.last


def expand(packed):
    return subprocess.run(["zstd", "-qdc"], input=packed, stdout=subprocess.PIPE, check=True).stdout


def checked(data, digest):
    assert hashlib.sha256(data).digest() == digest
    return data


def read_sections(archive):
    """The bodies of the sections, joined by their tags."""
    bodies = {}
    archive.read(9)
    while start := archive.read(8):
        section = start + archive.read(int.from_bytes(start[4:], "little"))
        tag, body = section[12:16], checked(section[:-32], section[-32:])[16:]
        bodies[tag] = bodies.get(tag, b"") + body
        if tag == b"DESC":
            archive.read(int.from_bytes(body[36:40], "little"))
    return bodies


def read_pack_list(header):
    assert header.number(4) == 1 and [header.string() for _ in header.each()] == [b"incremental"]
    header.number(4)
    for _ in "asked", "excludes":
        [header.string() for _ in header.each()]
    [(header.number(4), header.string()) for _ in header.each()]
    assert header.string() == b"notes"
    note = Input({header.string(): header.read(header.number(4)) for _ in header.each()}[b"packs"])
    return [(note.string().decode(), note.number(8)) for _ in note.each()]


def read_pack(tree, pack):
    """Each frame's bytes, and the offsets at which its chunks start or end."""
    _, table_digest = tree.number(8), tree.read(32)
    frames = [([tree.number(4) for _ in range(4)], tree.read(32)) for _ in tree.each()]
    contents = [expand(checked(pack.read(numbers[0]), digest)) for numbers, digest in frames]
    table = Input(checked(pack.read(), table_digest))
    for ((_, size, chunks, _), _), data in zip(frames, contents):
        edges = [0]
        for _ in range(chunks):
            edges.append(edges[-1] + table.varint() // 2)
            checked(data[edges[-2]:edges[-1]], table.read(32))
        assert edges[-1] == size == len(data)
        yield data, set(edges)


class Runs:
    def __init__(self, frames, columns):
        self.frames, self.columns, self.reached, self.end = frames, columns, [0] * len(frames), 0

    def read(self, left):
        while left:
            frame, code, size = self.columns[12].delta(), self.columns[13].varint(), self.columns[14].varint() or left
            offset = self.reached[frame] if code == 0 else self.end if code == 1 else code - 2
            self.end, left = offset + size, left - size
            self.reached[frame] = max(self.reached[frame], self.end)
            data, edges = self.frames[frame]
            assert offset in edges and self.end in edges
            yield data[offset:self.end]


def write_file(name, has_holes, columns, runs):
    size = columns[10].varint()
    extents = [(columns[11].varint(), columns[11].varint()) for _ in range(columns[11].varint())] if has_holes else [
        (0, size)]
    data = Input(b"".join(runs.read(sum(length for _, length in extents))))
    with open(name, "wb") as file:
        for hole, length in extents:
            file.seek(hole, os.SEEK_CUR)
            file.write(data.read(length))
        file.truncate(size)


def write_tree(count, columns, runs):
    name, entries = b"", []
    for _ in range(count):
        kind = columns[1].varint()
        name = name[:columns[2].varint()] + columns[3].string()
        mode, _, _ = columns[4].varint(), columns[5].varint(), columns[5].varint()
        entries.append((name, mode, columns[6].delta() * 10**9 + columns[7].delta()))
        os.makedirs(name if kind == 1 else os.path.dirname(name) or b".", exist_ok=True)
        if kind == 2:
            os.symlink(columns[8].string(), name)
        elif kind == 3:
            os.link(entries[columns[9].delta()][0], name, follow_symlinks=False)
        elif kind != 1:
            write_file(name, kind == 4, columns, runs)
    assert not any(column.read() for column in columns.values())
    for name, mode, mtime in reversed(entries):
        os.utime(name, ns=(0, mtime), follow_symlinks=False)
        if not os.path.islink(name):
            os.chmod(name, mode)


def main():
    store, key, destination = sys.argv[1:]
    with open(f"{store}/{key}.tar.zst", "rb") as archive:
        sections = read_sections(archive)
    tree, frames = Input(sections[b"TREE"]), []
    for name, size in read_pack_list(Input(sections[b"HEAD"])):
        with open(f"{store}/@packs/{name}", "rb") as pack:
            frames += read_pack(tree, pack)
            assert pack.tell() == size
    count = tree.number(8)
    tree.read(8 * (6 + 64))
    for _ in "paths", "largest":
        [(tree.string(), tree.read(32)) for _ in tree.each()]
    columns = {number + 1: Input(expand(tree.read(tree.number(8)))) for number in tree.each()}
    os.makedirs(destination)
    os.chdir(destination)
    write_tree(count, columns, Runs(frames, columns))


if __name__ == "__main__":
    main()
