"""Times, in seconds, the commands and each reader on 100 and 100,000 items, and on full-size and 24-megapixel photos.

The many items are small drawings with `sketch` features, so that the time is limn's own and not a pretrained network's.
"""

import argparse
import io
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from PIL import Image

import command

COUNTS = 100, 100_000
PHOTOS = 24
TEXT, QUESTION = "a red circle at the top left", "what colour is the circle?"


def timed(limn: Path, *arguments: object) -> str:
    """With an empty feature cache."""
    with tempfile.TemporaryDirectory() as cache:
        start, environment = time.perf_counter(), os.environ | {"LIMN_CACHE": cache}
        quiet = subprocess.DEVNULL
        subprocess.run([limn, *map(str, arguments)], env=environment, stdout=quiet, stderr=quiet, check=True)
        return f"{time.perf_counter() - start:.2f}"


def write_sources(folder: Path, count: int, drawings: list[bytes]) -> dict[str, Path]:
    """One source of each kind for the same images. Bytes after a JPEG's end make each one distinct."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    numbers, name = range(count), "{}.jpg".format
    for n in numbers:
        (folder / "images" / name(n)).write_bytes(drawings[n % len(drawings)] + str(n).encode())
        (folder / "images" / f"{n}.txt").write_text(TEXT)
    documents: dict[str, object] = {
        "COCO": {
            "images": [{"id": n, "file_name": name(n)} for n in numbers],
            "annotations": [{"id": n, "image_id": n, "caption": TEXT} for n in numbers],
        },
        "Karpathy": {"images": [{"filename": name(n), "split": "test", "sentences": [{"raw": TEXT}]} for n in numbers]},
        "Visual Genome": [
            {"id": n, "regions": [{"image_id": n, "phrase": TEXT, "x": 0, "y": 0, "width": 9, "height": 9}]}
            for n in numbers
        ],
        "GQA": {str(n): {"imageId": str(n), "question": QUESTION, "answer": "red"} for n in numbers},
    }
    sources = {"folder": folder / "images", "list": folder / "list.txt", "Conceptual Captions": folder / "cc.tsv"}
    sources["list"].write_text("".join(f"{name(n)}\n" for n in numbers))
    sources["Conceptual Captions"].write_text("".join(f"{TEXT}\t{name(n)}\n" for n in numbers))
    for kind, document in documents.items():
        sources[kind] = folder / f"{kind}.json"
        sources[kind].write_text(json.dumps(document))
    questions = [{"question_id": n, "image_id": n, "question": QUESTION} for n in numbers]
    sources["VQA"] = folder / "questions.json"
    sources["VQA"].write_text(json.dumps({"data_type": "mscoco", "data_subtype": "val2014", "questions": questions}))
    for n in numbers:
        links = [f"COCO_val2014_{n:012}.jpg", f"test1-{n // 2}-0-img{n % 2}.png"]
        for link in (folder / part / link for part, link in zip(("val2014", "test1"), links, strict=True)):
            link.parent.mkdir(exist_ok=True)
            link.hardlink_to(folder / "images" / name(n))
    statements = [{"identifier": f"test1-{n // 2}-0-{n % 2}", "sentence": TEXT, "label": "True"} for n in numbers]
    sources["NLVR2"] = command.write(folder / "test1.json", statements)
    return sources | {
        "manifest": command.write(folder / "all.jsonl", [{"image": name(n), "caption": TEXT} for n in numbers])
    }


def jpeg(picture: Image.Image) -> bytes:
    picture.convert("RGB").save(out := io.BytesIO(), "JPEG", quality=92)
    return out.getvalue()


def commands(limn: Path, run: Path, manifest: Path) -> dict[str, str]:
    given: dict[str, list[object]] = {"check": [], "caption": [run], "eval": [run], "clean": ["--run", run]}
    return {f"`{name}`": timed(limn, name, *arguments, manifest) for name, arguments in given.items()}


def print_table(titles: list[str], columns: list[dict[str, str]]) -> None:
    print(f"| | {' | '.join(titles)} |\n|---|---|---|")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(column[row] for column in columns)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demo", type=Path, help="a run that `limn demo --out` wrote")
    parser.add_argument("run", type=Path, help="a run on SigLIP features")
    parser.add_argument("photos", type=Path, help="a folder of full-size JPEG photos")
    parser.add_argument("--limn", type=Path, default="target/release/limn")
    arguments = parser.parse_args()
    limn, columns = arguments.limn, []
    drawings = [jpeg(Image.open(path)) for path in sorted(arguments.demo.glob("scenes-*/images/test-*"))]
    with tempfile.TemporaryDirectory() as scratch:
        for count in COUNTS:
            sources = write_sources(Path(scratch, str(count)), count, drawings)
            readers = {
                f"`check`, {kind}": timed(limn, "check", path) for kind, path in sources.items() if kind != "manifest"
            }
            columns.append(commands(limn, arguments.demo, sources["manifest"]) | readers)
        print_table([f"{count:,} items" for count in COUNTS], columns)

        paths, columns = sorted(arguments.photos.absolute().glob("*.jpg"))[:PHOTOS], []
        large = [Path(scratch, path.name) for path in paths]
        grain = Image.effect_noise((6000, 4000), 40).convert("RGB")
        for path, copy in zip(paths, large, strict=True):
            copy.write_bytes(jpeg(Image.blend(Image.open(path).convert("RGB").resize(grain.size), grain, 0.1)))
        for photos in paths, large:
            manifest = command.write(
                Path(scratch, "photos.jsonl"), [{"image": str(path), "caption": TEXT} for path in photos]
            )
            columns.append(commands(limn, arguments.run, manifest))
        print_table([f"{len(paths)} full-size photos", f"{len(paths)} of 24 megapixels"], columns)


if __name__ == "__main__":
    main()
