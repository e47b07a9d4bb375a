"""Trains every way of using noisy text on the scarce task, for three seeds, and prints the table of test scores."""

import statistics
from pathlib import Path

import command
from seeds import SEEDS, for_each, interval, print_table

FILTER_KEEPS = 0.45
KEYS = "cider", "bleu4", "distinct_words", "mean_length"
# Each row's name, its run, and its stage if not the chosen one.
ROWS = [
    ("Clean only", "quick", "teacher"),
    ("Noisy only", "noisy", None),
    ("Both mixed", "mixed", None),
    ("Clean, and the 45% of noisy that SigLIP ranks best", "filtered", None),
    ("The paper's network, noisy only", "paper-noisy", None),
    ("`codistill-paper`, its student", "paper", "codistill"),
    ("`quick`'s co-distill stage, no diversity stream", "no-diversity", "codistill"),
    ("`quick`'s co-distill stage", "quick", "codistill"),
    ("`quick`", "quick", None),
]


def best_by_siglip(limn: Path, noisy: Path, out: Path) -> Path:
    lines = command.run(limn, "clean", noisy, "--threshold", -1000)
    lines.sort(key=lambda line: -line["score"])
    return command.write(out / "filtered.jsonl", lines[: round(FILTER_KEEPS * len(lines))])


def cells(scores: list[command.Line]) -> list[str]:
    ciders, bleus, words, lengths = ([score[key] for score in scores] for key in KEYS)
    each = ", ".join(f"{cider:.1f}" for cider in ciders)
    return [interval(ciders), each, interval(bleus), f"{statistics.mean(words):.0f}", f"{statistics.mean(lengths):.1f}"]


def main() -> None:
    parser = command.parser(__doc__)
    parser.add_argument("--jobs", type=int, default=2, help="runs at once, each on one thread")
    arguments = parser.parse_args()
    limn, data, out = arguments.limn, arguments.data, arguments.out
    clean, noisy = data / "scarce-clean.jsonl", data / "scarce-noisy.jsonl"
    both = ["--clean", clean, "--noisy", noisy]
    runs = {
        "quick": both,
        "paper": both,
        "paper-noisy": ["--clean", noisy],
        "no-diversity": [*both, "--set", "codistill.diversity=false", "--set", "self_train.rounds=0"],
        "filtered": ["--clean", clean, "--clean", best_by_siglip(limn, noisy, out)],
        "mixed": ["--clean", clean, "--clean", noisy],
        "noisy": ["--clean", noisy],
    }

    def train(name: str, seed: int) -> None:
        recipe = "codistill-paper" if name.startswith("paper") else "quick"
        shared = "--recipe", recipe, "--val", data / "dev.jsonl", "--seed", seed, "--threads", 1
        command.run(limn, "train", *runs[name], *shared, "--out", out / f"{name}-{seed}")

    def test(name: str, stage: str | None) -> list[command.Line]:
        options = [data / "test.jsonl", *(["--stage", stage] if stage else [])]
        return [command.run(limn, "eval", out / f"{name}-{seed}", *options)[0] for seed in SEEDS]

    for_each(arguments.jobs, runs, train)
    header = ["Trained on", "CIDEr", "Each seed", "BLEU-4", "Distinct words", "Mean length"]
    print_table(header, [[title, *cells(test(name, stage))] for title, name, stage in ROWS])


if __name__ == "__main__":
    main()
