"""What another writer of a store can do to a signed archive, written from cachepipe-format(5) alone.

tamper.py message ARCHIVE KEY         prints the bytes that were signed
tamper.py signature ARCHIVE           prints the signature
tamper.py swap OURS THEIRS WHAT OUT   puts their part in our archive, and mends every checksum above it
tamper.py flips OBJECT STEP TREE COMMAND...
                                      flips each STEPth byte in turn; COMMAND must give ./out/TREE or nothing
"""

import hashlib
import os
import shutil
import struct
import subprocess
import sys

sys.path.insert(0, os.path.dirname(__file__))
from same_tree import Tree, differences  # noqa: E402

LEAD = 9


def sha(data):
    return hashlib.sha256(data).digest()


def section(tag, body):
    start = struct.pack("<II", 0x184D2A5C, len(body) + 40) + b"cpip" + tag + body
    return start + sha(start)


class Archive:
    def __init__(self, path):
        with open(path, "rb") as file:
            data = file.read()
        index_at, index_size = struct.unpack_from("<QQ", data, len(data) - 80)
        header_end = LEAD + 8 + struct.unpack_from("<I", data, LEAD + 4)[0]
        self.header = data[:header_end]
        self.frames = data[header_end:index_at]
        self.index = data[index_at:index_at + index_size]
        self.signature = data[index_at + index_size:-96]

    def digest(self):
        return sha(self.header[-32:] + self.index[-32:])

    def join(self):
        place = struct.pack("<QQ", len(self.header) + len(self.frames), len(self.index))
        return self.header + self.frames + self.index + self.signature + section(b"FOOT", place + self.digest())


def swap(ours, theirs, what, out):
    archive, other = Archive(ours), Archive(theirs)
    for part in what.split("+"):
        if part == "strip":
            archive.signature = b""
        else:
            assert getattr(archive, part) != getattr(other, part), f"both have the same {part}"
            setattr(archive, part, getattr(other, part))
    with open(out, "wb") as file:
        file.write(archive.join())


def flips(path, step, tree, *command):
    with open(path, "rb") as file:
        sound = file.read()
    refused = 0
    places = range(0, len(sound), int(step))
    for at in places:
        with open(path, "wb") as file:
            file.write(sound[:at] + bytes([sound[at] ^ 1 << at % 8]) + sound[at + 1:])
        os.mkdir("out")
        done = subprocess.run(command, stderr=subprocess.PIPE)
        assert done.returncode == 0, (at, done)
        if os.listdir("out"):
            assert os.listdir("out") == [tree] and not differences(Tree(tree), Tree(f"out/{tree}")), at
        else:
            assert b"warning" in done.stderr, (at, done)
            refused += 1
        shutil.rmtree("out")
    with open(path, "wb") as file:
        file.write(sound)
    assert refused > len(places) // 4
    print(f"# {len(places)} flips of {len(sound)} bytes, {refused} refused")


verb, *arguments = sys.argv[1:]
if verb == "message":
    sys.stdout.buffer.write(b"cachepipe signature 1\0" + os.fsencode(arguments[1]) + b"\0"
                            + Archive(arguments[0]).digest())
elif verb == "signature":
    sys.stdout.buffer.write(Archive(arguments[0]).signature[16:-32])
else:
    {"swap": swap, "flips": flips}[verb](*arguments)
