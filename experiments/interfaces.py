"""Captions the same photos through the command line, Python and HTTP, and then puts the server under load.

It needs Linux and the installed Python package. Each interface starts with an empty feature cache.
"""

import argparse
import collections
import contextlib
import http.client
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import command

CLIENTS, LOAD_SECONDS = 64, 60
SCRIPT = "import json, limn, sys; [print(json.dumps(line)) for line in limn.load(sys.argv[1]).caption(sys.argv[2:])]"


@contextlib.contextmanager
def serving(limn: Path, run: Path, *options: str) -> Iterator[tuple[str, int]]:
    with subprocess.Popen([limn, "serve", run, "--port", "0", "--json", *options], stdout=subprocess.PIPE) as server:
        assert server.stdout
        try:
            yield urlsplit(json.loads(server.stdout.readline())["url"]).netloc, server.pid
        finally:
            server.kill()


def post(address: str, image: bytes) -> tuple[int, command.Line]:
    with contextlib.closing(http.client.HTTPConnection(address, timeout=120)) as connection:
        connection.request("POST", "/api/caption", image)
        response = connection.getresponse()
        return response.status, json.load(response)


def through_http(limn: Path, run: Path, photos: list[Path]) -> list[command.Line]:
    with serving(limn, run) as (address, _), ThreadPoolExecutor(CLIENTS) as clients:
        return list(clients.map(lambda photo: post(address, photo.read_bytes())[1], photos))


def load(limn: Path, run: Path, expected: dict[Path, command.Line]) -> None:
    """A reply is its own photo's if it has that photo's caption and confidence."""

    def client(seed: int) -> list[str]:
        chance, outcomes = random.Random(seed), []
        while time.monotonic() < end:
            photo, is_broken = chance.choice(list(expected)), chance.random() < 0.2
            status, reply = post(address, photo.read_bytes()[: 900 if is_broken else None])
            is_own = all(reply.get(key) == expected[photo][key] for key in ("caption", "confidence"))
            is_right = status == 429 or (status == 422 if is_broken else is_own)
            outcomes.append(str(status) if is_right else "WRONG")
            time.sleep(0.5 * (status == 429))
        return outcomes

    with serving(limn, run, "--queue", "48") as (address, pid), ThreadPoolExecutor(CLIENTS) as clients:
        end, megabytes = time.monotonic() + LOAD_SECONDS, []
        results = clients.map(client, range(CLIENTS))
        for _ in range(6):
            time.sleep(LOAD_SECONDS / 6)
            megabytes += [
                int(size) // 1000 for size in re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
            ]
        print(dict(collections.Counter(sum(results, []))), "; MB every ten seconds:", megabytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("manifest", type=Path, help="of photos in the images folder beside it")
    parser.add_argument("--limn", type=Path, default="target/release/limn")
    arguments = parser.parse_args()
    limn, run, folder = arguments.limn, arguments.run, arguments.manifest.parent / "images"
    photos = [folder / Path(line["image"]).name for line in command.read(arguments.manifest)]
    interfaces = {
        "command line": lambda: command.run(limn, "caption", run, *photos),
        "Python": lambda: command.parse(
            subprocess.check_output([sys.executable, "-c", SCRIPT, run, *photos], text=True)
        ),
        "HTTP": lambda: through_http(limn, run, photos),
    }
    expected: list[command.Line] = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, caption in interfaces.items():
            os.environ["LIMN_CACHE"], start = f"{scratch}/{name}", time.perf_counter()
            lines = caption()
            seconds, expected = time.perf_counter() - start, expected or lines
            same = sum(ours["caption"] == theirs["caption"] for ours, theirs in zip(lines, expected, strict=True))
            print(
                f"{name}: {seconds:.1f} s with start-up; {same} of {len(photos)} captions are the command line's",
                flush=True,
            )
        load(limn, run, dict(zip(photos, expected, strict=True)))


if __name__ == "__main__":
    main()
