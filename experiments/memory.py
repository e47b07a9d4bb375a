"""Seconds and peak private memory of each command, on 100,000 and 1,000,000 distinct images with a caption each.

The images are tiny and the model is too, so that the cost is that of limn's bookkeeping. It needs Linux.
"""

import argparse
import io
import os
import random
import re
import subprocess
import tarfile
import tempfile
import time
from pathlib import Path

from PIL import Image

import command

SHARD = 10_000
WORDS = ["a", "the", "red", "small", "dog", "child", "runs", "sits", "beside", "ball", "in", "park", "grass", "two"]
SETTINGS = ["features.grid=1", "model.width=16", "model.inner=16", "model.heads=1", "model.cross_layers=1"]
SETTINGS += ["model.text_layers=0", "model.region_layers=0", "train.epochs=1", "train.batch_size=256", "decode.beam=1"]
SETTINGS += ["codistill.rounds=1", "codistill.student_epochs=1", "objective.two_way_share=0", "self_train.epochs=1"]
SETTINGS += ["self_train.decode.beam=1", "self_train.captions=1", "self_train.build_on=last"]
RECIPE = ["--recipe", "demo", *(part for setting in SETTINGS for part in ("--set", setting))]


def write_images(folder: Path, count: int) -> list[command.Line]:
    """Tars of 8 x 8 pictures of noise, and a manifest line for each."""
    Image.new("RGB", (8, 8)).save(blank := io.BytesIO(), "BMP")
    header, lines = blank.getvalue()[:54], []
    for first in range(0, count, SHARD):
        with tarfile.open(folder / f"{first:07}.tar", "w", format=tarfile.GNU_FORMAT) as shard:
            for number in range(first, first + SHARD):
                member = tarfile.TarInfo(f"{number:09}.bmp")
                member.size = len(picture := header + random.randbytes(192))
                shard.addfile(member, io.BytesIO(picture))
                lines.append(
                    {"image": f"{first:07}.tar/{member.name}", "caption": " ".join(random.choices(WORDS, k=11))}
                )
    return lines


def measured(arguments: list[object], cache: Path) -> str:
    start, peak, environment = time.perf_counter(), 0, os.environ | {"LIMN_CACHE": str(cache)}
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(list(map(str, arguments)), env=environment, stdout=subprocess.DEVNULL, stderr=log)
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"RssAnon:\s*(\d+)", status))])
            time.sleep(0.01)
        log.seek(0)
        if process.returncode:
            raise SystemExit(log.read().decode())
    return f"{time.perf_counter() - start:.1f} s, {peak * 1024 / 1e9:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--limn", type=Path, default="target/release/limn")
    arguments = parser.parse_args()
    random.seed(0)
    for count in arguments.counts:
        with tempfile.TemporaryDirectory() as scratch:
            folder, run = Path(scratch), Path(scratch, "run")
            lines = write_images(folder, count)
            many, few = command.write(folder / "all.jsonl", lines), command.write(folder / "few.jsonl", lines[:2000])
            commands: dict[str, list[object]] = {
                "check": ["check", many],
                "features": ["features", many, *RECIPE],
                "train --clean": ["train", "--clean", many, *RECIPE, "--out", run],
                "train --unlabelled": ["train", "--clean", few, "--unlabelled", many, *RECIPE, "--out", folder / "a"],
                "train --noisy": ["train", "--clean", few, "--noisy", many, *RECIPE, "--out", folder / "b"],
                "caption --out": ["caption", run, many, "--out", folder / "captions.jsonl"],
                "clean --run --out": ["clean", "--run", run, many, "--out", folder / "cleaned.jsonl"],
            }
            for name, own in commands.items():
                print(f"{count:,} records, {name}: {measured([arguments.limn, *own], folder / 'cache')}", flush=True)


if __name__ == "__main__":
    main()
