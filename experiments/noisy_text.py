"""Trains every way of using noisy text on the scarce task, for three seeds, and prints the table of test scores."""

import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import command

SEEDS = 0, 1, 2
# Student's t for a 95% interval of the mean of three.
T_VALUE = 4.303
FILTER_KEEPS = 0.45
# Each row's name, its run, and its stage if not the chosen one.
ROWS = [
    ("Clean only", "default", "teacher"),
    ("Noisy only", "noisy", None),
    ("Both mixed", "mixed", None),
    ("Clean, and the 45% of noisy that SigLIP ranks best", "filtered", None),
    ("The paper's network, noisy only", "paper-noisy", None),
    ("`codistill-paper`, its student", "paper", "codistill"),
    ("Default's co-distill stage, no diversity stream", "no-diversity", "codistill"),
    ("Default's co-distill stage", "default", "codistill"),
    ("**Default**", "default", None),
]


def best_by_siglip(limn: Path, noisy: Path, out: Path) -> Path:
    lines = command.run(limn, "clean", noisy, "--threshold", -1000)
    lines.sort(key=lambda line: -line["score"])
    return command.write(out / "filtered.jsonl", lines[: round(FILTER_KEEPS * len(lines))])


def row(name: str, scores: list[command.Line]) -> str:
    def cell(key: str, digits: int, interval: bool = False) -> str:
        values = [score[key] for score in scores]
        half_width = T_VALUE * statistics.stdev(values) / len(values) ** 0.5
        return f"{statistics.mean(values):.{digits}f}" + (f" ± {half_width:.{digits}f}" if interval else "")

    seeds = ", ".join(f"{score['cider']:.1f}" for score in scores)
    cells = cell("cider", 1, True), seeds, cell("bleu4", 1, True), cell("distinct_words", 0), cell("mean_length", 1)
    return f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    parser = command.parser(__doc__)
    parser.add_argument("--jobs", type=int, default=2, help="runs at once, each on one thread")
    arguments = parser.parse_args()
    limn, data, out = arguments.limn, arguments.data, arguments.out
    clean, noisy = data / "scarce-clean.jsonl", data / "scarce-noisy.jsonl"
    both, paper = ["--clean", clean, "--noisy", noisy], ["--recipe", "codistill-paper"]
    runs = {
        "default": both,
        "paper": [*both, *paper],
        "paper-noisy": ["--clean", noisy, *paper],
        "no-diversity": [*both, "--set", "codistill.diversity=false", "--set", "self_train.rounds=0"],
        "filtered": ["--clean", clean, "--clean", best_by_siglip(limn, noisy, out)],
        "mixed": ["--clean", clean, "--clean", noisy],
        "noisy": ["--clean", noisy],
    }

    def train(name: str, seed: int) -> None:
        shared = "--val", data / "dev.jsonl", "--seed", seed, "--threads", 1
        command.run(limn, "train", *runs[name], *shared, "--out", out / f"{name}-{seed}")

    with ThreadPoolExecutor(arguments.jobs) as pool:
        for job in [pool.submit(train, name, seed) for name in runs for seed in SEEDS]:
            job.result()

    print("| Trained on | CIDEr | Each seed | BLEU-4 | Distinct words | Mean length |\n|---|---|---|---|---|---|")
    for title, name, stage in ROWS:
        options = [data / "test.jsonl", *(["--stage", stage] if stage else [])]
        print(row(title, [command.run(limn, "eval", out / f"{name}-{seed}", *options)[0] for seed in SEEDS]))


if __name__ == "__main__":
    main()
