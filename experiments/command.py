"""Runs the `limn` binary, and reads and writes its JSON lines."""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

Line = dict[str, Any]


def parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the Flickr8k folder that docs/results.md describes")
    parser.add_argument("--out", type=Path, default="runs/experiments", help="for runs, which are resumed if there")
    parser.add_argument("--limn", type=Path, default="target/release/limn")
    return parser


def run(limn: Path, *arguments: object) -> list[Line]:
    return parse(subprocess.check_output([str(limn), *map(str, arguments), "--json"], text=True))


def parse(text: str) -> list[Line]:
    return [json.loads(line) for line in text.split("\n") if line]


def read(path: Path) -> list[Line]:
    return parse(path.read_text())


def write(path: Path, lines: list[Line]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path
