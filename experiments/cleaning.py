"""Measures `limn clean`: against the known kind of each noisy caption, and against Flickr8k's expert ratings."""

from bisect import bisect_left, bisect_right
from itertools import combinations
from pathlib import Path

import command


def net_wins(higher: list[float], lower: list[float]) -> int:
    """Over all pairs of one value from each list: those in this order, less those in the other."""
    ordered = sorted(lower)
    return sum(bisect_left(ordered, value) + bisect_right(ordered, value) - len(ordered) for value in higher)


def area_under_curve(positives: list[float], negatives: list[float]) -> float:
    return 0.5 + 0.5 * net_wins(positives, negatives) / (len(positives) * len(negatives))


def kendall_tau_c(scores_by_rating: list[list[float]]) -> float:
    levels, rows = len(scores_by_rating), sum(map(len, scores_by_rating))
    net = sum(net_wins(higher, lower) for lower, higher in combinations(scores_by_rating, 2))
    return 2 * net / (rows**2 * (levels - 1) / levels)


def percent_kept(lines: list[command.Line]) -> str:
    return f"{100 * sum(line['action'] == 'keep' for line in lines) / len(lines):.1f}%"


def against_truth(limn: Path, data: Path, options: list[object]) -> None:
    kinds: dict[str, list[command.Line]] = {}
    cleaned = command.run(limn, "clean", data / "scarce-noisy.jsonl", *options)
    for line, truth in zip(cleaned, command.read(data / "scarce-noisy-truth.jsonl"), strict=True):
        kinds.setdefault(truth["kind"], []).append(line)
    own, wrong = kinds["own"], kinds["unrelated"] + kinds["swapped"]
    area = area_under_curve([line["score"] for line in own], [line["score"] for line in wrong])
    print(f"  AUC {area:.4f}; kept: own {percent_kept(own)}, related {percent_kept(kinds['related'])}")
    print(f"  kept: unrelated and swapped {percent_kept(wrong)}")
    print(f"  kept: scarce-clean {percent_kept(command.run(limn, 'clean', data / 'scarce-clean.jsonl', *options))}")


def against_raters(limn: Path, data: Path, out: Path, options: list[object]) -> None:
    """Pairs whose caption was written for the photo are left out, and each of the three ratings is a row."""
    captions = dict(line.split("\t") for line in (data / "Flickr8k.token.txt").read_text().splitlines())
    pairs = [line.split("\t") for line in (data / "ExpertAnnotations.txt").read_text().splitlines()]
    pairs = [pair for pair in pairs if not pair[1].startswith(pair[0])]
    rated = command.write(out / "rated.jsonl", [{"image": pair[0], "caption": captions[pair[1]]} for pair in pairs])
    by_rating: list[list[float]] = [[], [], [], []]
    for pair, line in zip(pairs, command.run(limn, "clean", rated, "--images", data / "images", *options), strict=True):
        for rating in pair[2:]:
            by_rating[int(rating) - 1].append(line["score"])
    print(f"  Kendall tau-c {100 * kendall_tau_c(by_rating):.1f} on {len(pairs)} pairs")


def main() -> None:
    parser = command.parser(__doc__)
    parser.add_argument("--scarce-run", type=Path, required=True, help="a run whose teacher learnt scarce-clean.jsonl")
    parser.add_argument("--full-run", type=Path, required=True, help="a run on train.jsonl")
    arguments = parser.parse_args()
    limn, data, out = arguments.limn, arguments.data, arguments.out
    print("Without a run")
    against_truth(limn, data, [])
    against_raters(limn, data, out, [])
    print("With a run")
    against_truth(limn, data, ["--run", arguments.scarce_run, "--stage", "teacher"])
    against_raters(limn, data, out, ["--run", arguments.full_run])


if __name__ == "__main__":
    main()
