"""Compare `limn score` with pycocoevalcap, which needs Java. Exits 1 if a score differs by more than 0.05.

Each image's first caption is the candidate and the others are its references.
"""

import argparse
import contextlib
import io
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu  # type: ignore[import-untyped, unused-ignore]
from pycocoevalcap.cider.cider import Cider  # type: ignore[import-untyped, unused-ignore]
from pycocoevalcap.rouge.rouge import Rouge  # type: ignore[import-untyped, unused-ignore]
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer  # type: ignore[import-untyped, unused-ignore]

TOLERANCE = 0.05
SCORE_NAMES = ("bleu1", "bleu2", "bleu3", "bleu4", "rouge_l", "cider")

PLAIN_WORDS = "a a the the dog cat man woman child red small runs sits holds on in with near ball street beach table"
AWKWARD_PHRASES = (
    "dog's|dogs'|it\u2019s|can't|won't|they're|cannot|gonna|o'clock|rock 'n' roll|'90s|1960's|t-shirt|3.5-inch|"
    "black/white|w/|b&w|AT&T|&amp;|$5.50|£20|50%|1,000|10:14|5:54pm|1 1/2|½|#1|#sunset|@home|No. 5|St. Louis|Mr.|"
    "U.S.|a.m.|etc.|(blurred)|[sic]|\"Stop\"|'open'|\u201cfresh\u201d|wet,cold|end.Start|wow!!|what?!|--|\u2014|...|"
    "\u2026|:)|café|猫|\U0001f600|example.com|https://example.com/a?b=1|<b>|STOP"
)

Images = list[list[str]]


def generate_images(count: int = 500, seed: int = 0) -> Images:
    """Five captions an image: variations of one sentence, so that long n-grams match too."""
    rng = random.Random(seed)
    plain, awkward = PLAIN_WORDS.split(), AWKWARD_PHRASES.split("|")

    def phrase() -> str:
        return rng.choice(awkward if rng.random() < 0.3 else plain)

    def vary(sentence: list[str]) -> str:
        kept = [word if rng.random() < 0.8 else phrase() for word in sentence if rng.random() < 0.9]
        gaps = rng.choices([" ", ", ", "; ", "  ", "\n", "\r\n", "\u2028"], [40, 4, 1, 1, 1, 1, 1], k=len(kept))
        text = "".join(gap + word for gap, word in zip(gaps, kept, strict=True)).lstrip(",; ")
        # pycocoevalcap tokenises a final "a." according to how the next caption starts.
        stop = " ." if kept[-1:] == ["a"] else "."
        return text[:1].upper() + text[1:] + rng.choice(["", stop, " .", "!", "?"])

    sentences = [[phrase() for _ in range(rng.randint(4, 16))] for _ in range(count)]
    return [[vary(sentence) for _ in range(5)] for sentence in sentences]


def read_images(path: Path) -> Images:
    """The captions of each image that has at least two, from a manifest (.jsonl) or COCO captions (.json)."""
    by_image: dict[str, list[str]] = {}
    with path.open(encoding="utf-8") as file:
        if path.suffix == ".json":
            for annotation in json.load(file)["annotations"]:
                by_image.setdefault(str(annotation["image_id"]), []).append(annotation["caption"])
        else:
            for record in (json.loads(line) for line in file if line.strip()):
                by_image.setdefault(record["image"], []).extend(record.get("captions", []))
    images = [captions for captions in by_image.values() if len(captions) >= 2]
    if not images:
        sys.exit(f"{path}: no image has two captions")
    return images


def limn_scores(limn: str, images: Images) -> dict[str, float]:
    """What `limn score` prints for these images."""
    with tempfile.TemporaryDirectory() as folder:
        predictions, refs = Path(folder, "predictions.jsonl"), Path(folder, "refs.jsonl")
        with predictions.open("w") as predictions_file, refs.open("w") as refs_file:
            for index, (candidate, *references) in enumerate(images):
                print(json.dumps({"image": f"{index}.jpg", "caption": candidate}), file=predictions_file)
                print(json.dumps({"image": f"{index}.jpg", "captions": references}), file=refs_file)
        command = [limn, "score", str(predictions), "--refs", str(refs), "--json"]
        printed = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    if printed["count"] != len(images):
        sys.exit(f"limn scored {printed['count']} of {len(images)} images")
    return {name: float(printed[name]) for name in SCORE_NAMES}


def official_tokens(images: Images) -> dict[int, list[str]]:
    """pycocoevalcap's tokens for each caption."""
    # It pairs captions with images by line number, so a line break inside one would shift all that follow.
    one_line = {i: [{"caption": " ".join(text.splitlines())} for text in texts] for i, texts in enumerate(images)}
    tokens: dict[int, list[str]] = PTBTokenizer().tokenize(one_line)
    return tokens


def official_scores(images: Images) -> dict[str, float]:
    """pycocoevalcap's scores, multiplied by 100."""
    candidates = official_tokens([captions[:1] for captions in images])
    references = official_tokens([captions[1:] for captions in images])
    with contextlib.redirect_stdout(io.StringIO()):  # Its BLEU prints its counts.
        bleu, rouge_l, cider = (s.compute_score(references, candidates)[0] for s in (Bleu(4), Rouge(), Cider()))
    return {name: 100 * float(score) for name, score in zip(SCORE_NAMES, [*bleu, rouge_l, cider], strict=True)}


def compare(limn: str, title: str, images: Images) -> bool:
    """Print both sets of scores and say whether they agree."""
    ours, official = limn_scores(limn, images), official_scores(images)
    gaps = {name: abs(ours[name] - official[name]) for name in SCORE_NAMES}
    print(f"{title}: {len(images)} images\n{'':8}{'limn':>10}{'pycocoevalcap':>15}{'gap':>10}")
    for name, gap in gaps.items():
        verdict = "" if gap <= TOLERANCE else "  too far apart"
        print(f"{name:8}{ours[name]:10.4f}{official[name]:15.4f}{gap:10.1e}{verdict}")
    return all(gap <= TOLERANCE for gap in gaps.values())


def main() -> int:
    """Compare on each file, or on generated captions."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limn", required=True, help="the limn binary")
    parser.add_argument("files", nargs="*", type=Path, help="manifests or COCO captions (default: generated captions)")
    args = parser.parse_args()
    sets = {str(path): read_images(path) for path in args.files} or {"generated captions": generate_images()}
    agreed = [compare(args.limn, title, images) for title, images in sets.items()]
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
