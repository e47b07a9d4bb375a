"""Gives `limn check` an input past each limit, with 1 GB of address space, and prints its time and its reason."""

import argparse
import gzip
import io
import json
import resource
import struct
import subprocess
import tarfile
import tempfile
import time
import zlib
from pathlib import Path

HUGE = 3 << 30


def png_header(side: int) -> bytes:
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0), b"IDAT" + zlib.compress(bytes(99))]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def tar_header(name: str, kind: bytes) -> bytes:
    member = tarfile.TarInfo(name)
    member.size, member.type = HUGE, kind
    return member.tobuf(tarfile.GNU_FORMAT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limn", type=Path, default="target/release/limn")
    limn, line, letters = parser.parse_args().limn, b'{"image": "a.jpg", "caption": ', b"x" * (40 << 20)
    with gzip.open(zipped := io.BytesIO(), "wb", compresslevel=1) as bomb:
        bomb.writelines([b"[" + line + b'"', *[letters] * 30])
    # The start of each file, and whether it goes on in zeros to 3 GiB.
    cases = {
        "pixels.png": (png_header(100_000), False),
        "image-bytes.jpg": (b"\xff\xd8\xff", True),
        "text.jsonl": (line + json.dumps("x" * 70_000).encode() + b"}", False),
        "nesting.jsonl": (line + b"[" * 1_000_000, False),
        "nesting.json": (b"[\n" + b"[" * 1_000_000, False),
        "answers.jsonl": (
            line + b'"a", "question": "b", "answers": ' + json.dumps(["c"] * 1001).encode() + b"}",
            False,
        ),
        "line.jsonl": (line + b'"a"}\n' + letters, False),
        "line.txt": (letters, True),
        "row.csv": (b"image,caption\na.jpg," + letters, True),
        "item.json": (b"[" + line + b'"' + letters, True),
        "item.json.gz": (zipped.getvalue(), False),
        "member.tar": (tar_header("a.jpg", tarfile.REGTYPE), True),
        "member-name.tar": (tar_header("a", tarfile.GNUTYPE_LONGNAME), True),
    }
    with tempfile.TemporaryDirectory() as scratch:
        for name, (start, goes_on) in cases.items():
            with (path := Path(scratch, name)).open("wb") as file:
                file.write(start)
                file.truncate(HUGE + 2048 if goes_on else len(start))
            began = time.perf_counter()
            done = subprocess.run(
                [limn, "check", path],
                capture_output=True,
                text=True,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9)),
            )
            reason = (done.stdout + done.stderr).splitlines()[0].replace(f"{scratch}/", "")
            print(f"{time.perf_counter() - began:.2f} s, exit {done.returncode}: {reason[:150]}")


if __name__ == "__main__":
    main()
