"""On a machine with a GPU, PyTorch and no network: op parity, a short training, and limn's speed against the twin.

    python reference/gpu.py pack FOLDER     where there is Rust; then copy FOLDER and this folder over
    python reference/gpu.py run FOLDER

It uses the CUDA libraries that PyTorch came with. Its data are the demo's scenes, with 37 regions each, and its
model is the paper's, untrained, with as many word pieces as BERT has.
"""

import argparse
import json
import os
import shutil
import site
import subprocess
import tempfile
import time
from pathlib import Path

from benchmark import ROOT, WORK, medians
from speed.sides import Resident


def pack(folder: Path) -> None:
    targets = ["--bins", "--bench", "work", "--test", "ops"]
    messages = subprocess.check_output(["cargo", "build", "--release", *targets, "--message-format", "json"], cwd=ROOT)
    folder.mkdir(exist_ok=True)
    for message in map(json.loads, messages.splitlines()):
        if message.get("executable"):
            shutil.copy(message["executable"], folder / message["target"]["name"])
    shutil.copy(ROOT / "crates/limn/recipes/ucm-paper.toml", folder)


def paper_recipe(folder: Path, scratch: Path) -> Path:
    """A whole batch in one pass, on made-up pieces that need no download."""
    (scratch / "vocab.txt").write_text("\n".join(["[UNK]", *(f"piece{number}" for number in range(30_500))]))
    text = (folder / "ucm-paper.toml").read_text().replace("[text]", f"[text]\npieces = {json.dumps(str(scratch))}")
    (path := scratch / "paper.toml").write_text(text.replace("pass_size = 10", "pass_size = 0"))
    return path


def run(folder: Path, scratch: Path, device: str, counts: list[int], turns: int) -> None:
    libraries = [str(path) for root in site.getsitepackages() for path in Path(root).glob("nvidia/*/lib")]
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *libraries]))
    os.environ["LIMN_CACHE"], is_gpu = str(scratch / "cache"), device == "cuda"
    subprocess.run([folder / "ops"], env=os.environ | ({"LIMN_TEST_CUDA": "1"} if is_gpu else {}), check=True)

    start, demo = time.perf_counter(), scratch / "demo"
    subprocess.run([folder / "limn", "demo", "--out", demo, "--device", "cuda" if is_gpu else "cpu"], check=True)
    print(f"The demo took {time.perf_counter() - start:.0f} s.")
    print("| Paper size | limn, s | Twin, s | Ratio |\n|---|---|---|---|")
    for work, count in zip(["pretrain", "labels"], counts, strict=True):
        job = {
            "work": work,
            "count": count,
            "model": str(paper_recipe(folder, scratch)),
            "device": device,
            "run": str(demo),
        }
        job |= {"manifest": str(demo / "scenes-0/noisy.jsonl"), "scratch": str(scratch)}
        subprocess.run([folder / "work", json.dumps(job | {"work": "export"})], check=True)
        ours, twin = Resident([str(folder / "work"), json.dumps(job)], {}), Resident([*WORK, json.dumps(job)], {})
        seconds = [turn.seconds for turn in medians({"limn": (ours, ""), "twin": (twin, "eager")}, turns).values()]
        print(
            f"| {work}, {count} images | {seconds[0]:.3f} | {seconds[1]:.3f} | {seconds[1] / seconds[0]:.2f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["pack", "run"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--on-cpu", action="store_true", help="try the script itself, on a few images")
    arguments = parser.parse_args()
    if arguments.step == "pack":
        return pack(arguments.folder)
    with tempfile.TemporaryDirectory() as scratch:
        sizes = ("bf16", [4, 1], 1) if arguments.on_cpu else ("cuda", [768, 64], 3)
        run(arguments.folder.absolute(), Path(scratch), *sizes)


if __name__ == "__main__":
    main()
