"""Times limn and its baselines in turns, on the same data and threads, and prints a table. Run it on an idle machine.

It needs Linux, AVX-512 with BF16 and VNNI, and `speed/requirements.txt`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from speed.sides import Resident, Turn, Whole

ROOT = Path(__file__).absolute().parent.parent
LIMN, RUN = str(ROOT / "target/release/limn"), ROOT / "target/benchmark/run"
SIGLIP, SMOLVLM = "google/siglip-base-patch16-224", "HuggingFaceTB/SmolVLM-256M-Instruct"
WORK = sys.executable, "-m", "speed.work"
AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
# Without these, PyTorch's training steps spend nearly half their time on fresh pages.
REUSE_MEMORY = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 40),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
# Long enough for the last side's threads to stop spinning.
PAUSE = 0.1
Side = tuple[Resident | Whole, str]


@dataclass(frozen=True)
class Row:
    work: str
    count: int
    model: str = ""
    device: str = "int8"

    def has_twin(self) -> bool:
        return self.work in ("pretrain", "codistill", "scst", "labels", "beam")

    def uses_int8(self) -> bool:
        return self.device == "int8" and self.work not in ("pretrain", "mentor-steps")


ROWS = {
    "four-layers": Row("four-layers", 3, device="bf16"),
    "four-layers-avx2": Row("four-layers", 1, device="avx2"),
    "step": Row("pretrain", 384),
    "step-paper": Row("pretrain", 64, "ucm-paper"),
    "codistill": Row("codistill", 640),
    "scst": Row("scst", 256),
    "labels": Row("labels", 400),
    "labels-paper": Row("labels", 4, "ucm-paper"),
    "beam": Row("beam", 1000),
    "siglip": Row("features", 240, SIGLIP),
    "siglip-text": Row("texts", 96, SIGLIP),
    "minilm": Row("texts", 1500, "sentence-transformers/all-MiniLM-L6-v2"),
    "bert": Row("texts", 400, "google-bert/bert-base-uncased"),
    "dinov2": Row("photos", 64, "facebook/dinov2-small"),
    "detr": Row("photos", 4, "facebook/detr-resnet-50"),
    "mentor-step": Row("mentor-steps", 8, SMOLVLM),
    "mentor-captions": Row("mentor-captions", 8, SMOLVLM),
    "score": Row("score", 5000),
    "one-photo": Row("one-photo", 1),
}


def medians(sides: dict[str, Side], turns: int) -> dict[str, Turn]:
    """Each side's median turn after one to warm up, with its memory at the end of that first one."""
    taken: dict[str, list[Turn]] = {name: [] for name in sides}
    for name, (side, request) in list(sides.items()) * (1 + turns):
        time.sleep(PAUSE)
        taken[name].append(side.turn(request))
    for side in {side for side, _ in sides.values()}:
        side.close()
    middles = {name: sorted(own[1:], key=lambda turn: turn.seconds)[turns // 2] for name, own in taken.items()}
    return {name: replace(turn, gigabytes=taken[name][0].gigabytes) for name, turn in middles.items()}


class Bench:
    def __init__(self, manifest: Path, scratch: Path) -> None:
        self.manifest, self.scratch = manifest, scratch
        build = ["cargo", "build", "--release", "--bins", "--bench", "work", "--message-format", "json"]
        messages = map(json.loads, subprocess.check_output([*build, "--quiet"], cwd=ROOT).splitlines())
        self.worker = next(line["executable"] for line in messages if line.get("target", {}).get("name") == "work")
        self.peaks = [self.peak(device) for device in ("avx2", "bf16", "int8")]

    def job(self, row: Row, **changes: object) -> str:
        paths = {"run": str(RUN), "manifest": str(self.manifest), "scratch": str(self.scratch)}
        return json.dumps(vars(row) | paths | changes)

    def limn(self, row: Row, environment: dict[str, str] | None = None, **changes: object) -> Side:
        return Resident([self.worker, self.job(row, **changes)], environment or {}), ""

    def python(self, row: Row, **changes: object) -> Resident:
        command = [*WORK, self.job(row, **changes)]
        return Resident(command, REUSE_MEMORY | (AVX2 if row.device == "avx2" else {}))

    def peak(self, device: str) -> float:
        """The most multiply-adds a second."""
        side, _ = self.limn(Row("peak", 0, device=device))
        best = max(sum(turn.multiply_adds) / turn.seconds for turn in (side.turn("") for _ in range(10)))
        side.close()
        return best

    def share_of_peak(self, turn: Turn) -> str:
        least = sum(count / peak for count, peak in zip(turn.multiply_adds, self.peaks, strict=False))
        return f"{least / turn.seconds:.0%}" if least else ""

    def multiply_adds_of_a_photo(self) -> list[int]:
        side, _ = self.limn(Row("photos", 1, SIGLIP))
        turn = side.turn("")
        side.close()
        return turn.multiply_adds

    def sides(self, row: Row) -> dict[str, Side]:
        """The names of limn's sides start with "limn"."""
        if row.has_twin() or row.work == "one-photo":
            subprocess.run([self.worker, self.job(row, work="export")], check=True)
        if row.work in ("features", "score", "one-photo"):
            return self.commands(row)
        sides, python = {"limn": self.limn(row)}, self.python(row)
        if row.uses_int8():
            sides["limn bf16"] = self.limn(row, device="bf16")
        if row.device != "avx2" and not (row.has_twin() and row.model):
            sides["limn, one thread"] = self.limn(row, {"RAYON_NUM_THREADS": "1"})
        is_compiled = row.has_twin() or row.work == "four-layers"
        return sides | {mode: (python, mode) for mode in ["eager", "compiled"][: 1 + is_compiled]}

    def commands(self, row: Row) -> dict[str, Side]:
        records = [json.loads(line) for line in self.manifest.read_text().splitlines()[: row.count]]
        photos = [str(self.manifest.parent / record["image"]) for record in records]
        if row.work == "score":
            files = {"caption": self.scratch / "predictions.jsonl", "captions": self.scratch / "references.jsonl"}
            for key, path in files.items():
                texts = (record["captions"][0 if key == "caption" else slice(1, None)] for record in records)
                path.write_text(
                    "".join(json.dumps({"image": f"{n}.jpg", key: text}) + "\n" for n, text in enumerate(texts))
                )
            ours = [LIMN, "score", str(files["caption"]), "--refs", str(files["captions"])]
            theirs = [sys.executable, "-m", "speed.scoring", str(self.manifest), str(row.count)]
            return {"limn": (Whole(ours), ""), "pycocoevalcap": (Whole(theirs), "")}
        others: dict[str, Side]
        if row.work == "one-photo":
            ours = [LIMN, "caption", str(RUN), *photos]
            others = {"script": (Whole([sys.executable, "-m", "speed.one_photo", str(self.scratch), *photos]), "")}
        else:
            ours, onnx = [LIMN, "features", *photos], self.python(row, work="photos", device="onnx")
            others = {
                "eager": (Whole([*WORK, self.job(row, work="photos")], REUSE_MEMORY), "eager"),
                "ONNX int8": (onnx, "eager"),
            }
            others["limn, one thread"] = Whole([*ours, "--threads", "1"]), ""
        return {"limn": (Whole(ours), ""), "limn bf16": (Whole([*ours, "--precision", "bf16"]), ""), **others}

    def line(self, name: str, turns: int) -> str:
        results = medians(self.sides(ROWS[name]), turns)
        ours, others = results["limn"], {side: turn for side, turn in results.items() if not side.startswith("limn")}
        if ROWS[name].work in ("features", "one-photo"):
            ours = replace(ours, multiply_adds=[ROWS[name].count * count for count in self.multiply_adds_of_a_photo()])
        fastest = min(turn.seconds for side, turn in others.items() if side != "ONNX int8")
        cells = [
            f"{name}, {ROWS[name].count}",
            f"{ours.seconds:.3f}",
            ", ".join(f"{side} {turn}" for side, turn in others.items()),
            f"{fastest / ours.seconds:.2f}",
            f"{fastest / results['limn bf16'].seconds:.2f}" if "limn bf16" in results else "",
            f"{results['limn, one thread'].seconds / ours.seconds:.2f}" if "limn, one thread" in results else "",
            self.share_of_peak(ours),
            f"{ours.gigabytes:.2f} / {next(iter(others.values())).gigabytes:.2f}",
        ]
        return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flickr", type=Path, help="the Flickr8k folder that docs/results.md describes")
    parser.add_argument("rows", nargs="*", help=f"by default all of: {', '.join(ROWS)}")
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    flickr = arguments.flickr.absolute()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(flickr / "train.jsonl", Path(scratch))
        if not RUN.exists():
            sources = ["--clean", flickr / "train.jsonl", "--clean", flickr / "train-regions.jsonl"]
            settings = ["--recipe", "quick", "--val", flickr / "dev.jsonl", "--set", "train.epochs=1", "--out", RUN]
            subprocess.run([LIMN, "train", *sources, *settings], check=True, stdout=sys.stderr)
        print("Peak G operations a second in AVX2 f32, bf16 and int8:", *(f"{2e-9 * peak:.0f}" for peak in bench.peaks))
        print("| Work | limn, s | Baseline, s | Ratio | In bf16 | Over one thread | Of peak | GB, limn / baseline |")
        print("|---" * 8 + "|")
        for name in arguments.rows or ROWS:
            print(bench.line(name, arguments.turns), flush=True)


if __name__ == "__main__":
    main()
