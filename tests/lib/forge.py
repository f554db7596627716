"""Writes archives that cachepipe never would, from cachepipe-format(5) alone.

usage: forge.py native|tar OUTPUT ITEM...

An item is an entry, or for a native archive one of the directives below.

    d:NAME  f:NAME[:TEXT]  s:NAME:LINK  h:NAME:LINK  p:NAME (a FIFO)  x:NAME (a setuid file)
    S:NAME:TEXT (marked as sparse, as star does it)

    path=NAME[:KIND]    declare a saved path (a directory unless KIND is f or s)
    cut                 start a new frame
    version=N  feature=NAME  frame-size=N
    optional            put an unknown section before each frame, and unknown fields after known ones
    claim-tar=N         have descriptors claim this size
"""

import hashlib
import io
import struct
import sys
import tarfile

LEAD = bytes.fromhex("28b52ffd2000010000")
TYPES = {"d": tarfile.DIRTYPE, "f": tarfile.REGTYPE, "x": tarfile.REGTYPE, "s": tarfile.SYMTYPE,
         "h": tarfile.LNKTYPE, "p": tarfile.FIFOTYPE, "S": b"S"}


def sha(data):
    return hashlib.sha256(data).digest()


def string(text):
    return text.encode(errors="surrogateescape") + b"\0"


def listed(items):
    return struct.pack("<I", len(items)) + b"".join(items)


def section(tag, body):
    start = struct.pack("<II", 0x184D2A5C, 8 + len(body) + 32) + b"cpip" + tag + body
    return start + sha(start)


def zstd_frame(data):
    """Raw blocks, which need no compressor."""
    out = io.BytesIO()
    out.write(b"\x28\xb5\x2f\xfd\xa0" + struct.pack("<I", len(data)))
    for at in range(0, len(data), 1 << 17):
        block = data[at:at + (1 << 17)]
        out.write(struct.pack("<I", len(block) << 3 | (at + len(block) == len(data)))[:3] + block)
    return out.getvalue()


def entry(item):
    kind, name, rest = (item.split(":", 2) + [""])[:3]
    info = tarfile.TarInfo(name)
    data = rest.encode() if kind in "fxS" else b""
    info.type, info.size, info.mtime = TYPES[kind], len(data), 1600000000
    info.mode = {"d": 0o755, "x": 0o6755}.get(kind, 0o644)
    info.linkname = rest if kind in "sh" else ""
    return name, len(data), info.tobuf(tarfile.PAX_FORMAT) + data + bytes(-len(data) % 512)


def native(items):
    settings, paths, frames = {}, [], [[]]
    for item in items:
        word, _, value = item.partition("=")
        if item[1:2] == ":":
            frames[-1].append(entry(item))
        elif word == "path":
            name, _, kind = value.partition(":")
            paths.append((name, "fds".index(kind or "d")))
        elif word == "cut":
            frames.append([])
        else:
            settings[word] = value
    extra = b"from a later version" if "optional" in settings else b""
    features = [string(settings["feature"])] if "feature" in settings else []
    header = section(b"HEAD", struct.pack("<I", int(settings.get("version", 1))) + listed(features)
                     + struct.pack("<I", int(settings.get("frame-size", 1 << 23)))
                     + listed([string(name) for name, _ in paths]) + listed([])
                     + listed([struct.pack("<I", kind) + string(name) for name, kind in paths]) + extra)
    out, records, entries, total = LEAD + header, [], 0, 0
    for number, frame in enumerate(frames + [[]]):
        tar = b"".join(each[2] for each in frame) or bytes(1024)
        packed, content = zstd_frame(tar), sum(each[1] for each in frame)
        names = string(frame[0][0]) + string(frame[-1][0]) if frame else b"\0\0"
        counts = struct.pack("<QIQ", entries, len(frame), content)
        descriptor = section(b"DESC", struct.pack("<QI", number, 0 if frame else 3) + counts
                             + struct.pack("<II", int(settings.get("claim-tar", len(tar))), len(packed))
                             + sha(packed) + names + extra)
        out += section(b"LATE", extra) if extra else b""
        records.append(struct.pack("<QQ", len(out), len(descriptor) + len(packed)) + counts + sha(packed)
                       + descriptor[-32:] + names)
        out += descriptor + packed
        entries, total = entries + len(frame), total + content
    index = section(b"INDX", listed(records) + struct.pack("<7Q", entries, 0, 0, 0, 0, total, 0) + bytes(8 * 64)
                    + listed([]) + listed([]) + extra)
    return out + index + section(b"FOOT", struct.pack("<QQ", len(out), len(index)) + sha(header[-32:] + index[-32:]))


def main(kind, output, *items):
    with open(output, "wb") as file:
        file.write(native(items) if kind == "native" else b"".join(entry(item)[2] for item in items) + bytes(1024))


if __name__ == "__main__":
    main(*sys.argv[1:])
