"""The UCM paper's tables II to IV at small scale, and its one-way branch against the default, for three seeds."""

import statistics
import time
from pathlib import Path

import command
from seeds import SEEDS, for_each, interval, print_table

UNLABELLED = 1000
SMALL = ["model.width=128", "model.inner=384", "train.epochs=4", "train.validations=1"]
# No pretrained help with answers, so that only pre-training differs between rows.
UNAIDED = ["finetune.answer_fit=0", "finetune.question_encoder="]
RATES = ["finetune.vqa.learning_rate=1e-3", "finetune.caption.learning_rate=1.5e-3"]
FINETUNING = [*UNAIDED, *RATES, "finetune.vqa.epochs=5", "finetune.caption.epochs=6", "train.min_steps=0"]
BOTH_BRANCHES = ["objective.two_way_share=1"]
PAPERS_LABELS = ["captions=5", "dense=10", "consensus=0", "decode.top_k=5", "decode.region_mask=0.5"]
PAPERS_MIX = ["build_on=last", "epochs=1", "labelled_share=0", "region_mask=0.15", "learning_rate=2e-3"]
PAPERS_ROUNDS = [f"self_train.{setting}" for setting in PAPERS_LABELS + PAPERS_MIX]
# Each row's name, the run and stage that it fine-tunes, its own settings, and whether table III has it too.
ROWS: dict[str, tuple[str, str, list[str], bool]] = {
    "Two-way only": ("two-way", "teacher", [], True),
    "UCM": ("ucm", "teacher", [], True),
    "UCM, no flag in fine-tuning": ("ucm", "teacher", ["finetune.flag=false"], False),
    "UCM, one round": ("ucm", "self-train-1", [], True),
    "UCM, two rounds": ("ucm", "self-train-2", [], False),
}
MODES = {
    "Default, 8 epochs": ("default-mode", ["train.epochs=8"]),
    "The paper's, 8 epochs": ("paper-mode", ["train.epochs=8", "model.regions_read_text=true"]),
}


def options(settings: list[str]) -> list[object]:
    return [part for setting in settings for part in ("--set", setting)]


class Study:
    def __init__(self, limn: Path, flickr: Path, coco: Path, out: Path) -> None:
        self.limn, self.flickr, self.coco, self.out = limn, flickr, coco, out
        captions = ["--clean", coco / "captions_train.json"]
        sentences, phrases = ["--clean", flickr / "scarce-clean.jsonl"], flickr / "scarce-regions.jsonl"
        labelled = [*captions, "--clean", coco / "questions_train.jsonl", "--clean", phrases]
        photos = (flickr / "scarce-unlabelled.txt").read_text().split()[:UNLABELLED]
        unlabelled = command.write(out / "unlabelled.jsonl", [{"image": str(flickr / photo)} for photo in photos])
        # Phrases under the captions' flag: one flag for everything is no condition at all.
        as_captions = [
            {"image": str(flickr / line["image"]), "captions": [region["phrase"] for region in line["regions"]]}
            for line in command.read(phrases)
        ]
        self.runs: dict[str, list[object]] = {
            "ucm": [*labelled, "--unlabelled", unlabelled, *options(SMALL + BOTH_BRANCHES + PAPERS_ROUNDS)],
            "two-way": [*labelled, *options([*SMALL, *BOTH_BRANCHES, "objective.one_way=false"])],
            # Both styles on the same photos, so that a photo does not give its style away.
            "flags": [*sentences, "--clean", phrases, *options(SMALL)],
            "no-condition": [*sentences, "--clean", command.write(out / "phrases.jsonl", as_captions), *options(SMALL)],
        } | {name: [*captions, *options(SMALL + settings)] for name, settings in MODES.values()}

    def run(self, *arguments: object) -> list[command.Line]:
        return command.run(self.limn, *arguments, "--threads", 1)

    def pretrain(self, name: str, seed: int) -> None:
        folder, start = self.out / f"{name}-{seed}", time.perf_counter()
        validation = self.coco / "captions_dev.json"
        self.run("train", *self.runs[name], "--recipe", "quick", "--val", validation, "--seed", seed, "--out", folder)
        if not (folder / "seconds").exists():
            (folder / "seconds").write_text(str(time.perf_counter() - start))

    def tuned(self, row: str, task: str, seed: int) -> Path:
        return self.out / f"{task}-{list(ROWS).index(row)}-{seed}"

    def data(self, task: str, split: str) -> Path:
        return self.coco / (f"questions_{split}.jsonl" if task == "vqa" else f"captions_{split}.json")

    def finetune(self, row: str, seed: int) -> None:
        name, stage, settings, has_captions = ROWS[row]
        pretrained = self.out / f"{name}-{seed}", "--stage", stage
        starts = {"vqa": pretrained, "caption": pretrained, "scst": (self.tuned(row, "caption", seed),)}
        for task in starts if has_captions else ["vqa"]:
            data = "--data", self.data(task, "train"), "--val", self.data(task, "dev")
            out = self.tuned(row, task, seed)
            self.run("finetune", *starts[task], "--task", task, *data, *options(FINETUNING + settings), "--out", out)

    def score(self, row: str, task: str, key: str) -> str:
        scores = [self.run("eval", self.tuned(row, task, seed), self.data(task, "test"))[0] for seed in SEEDS]
        return interval([score[key] for score in scores])

    def length(self, name: str, style: str) -> str:
        """Of texts drawn as the paper draws its pseudo labels."""
        arguments = self.flickr / "test.jsonl", "--style", style, "--top-k", 5
        written = [self.run("caption", self.out / f"{name}-{seed}", *arguments) for seed in SEEDS]
        return interval([statistics.mean(len(line["caption"].split()) for line in lines) for lines in written])

    def mode(self, name: str) -> list[str]:
        folders, ciders, seconds = [self.out / f"{name}-{seed}" for seed in SEEDS], [], []
        for folder in folders:
            start = time.perf_counter()
            ciders.append(self.run("eval", folder, self.data("caption", "test"))[0]["cider"])
            seconds.append(time.perf_counter() - start)
        training = [float((folder / "seconds").read_text()) for folder in folders]
        return [interval(ciders), interval(training), interval(seconds)]


def main() -> None:
    parser = command.parser(__doc__)
    parser.add_argument("coco", type=Path, help="the COCO folder that docs/results.md describes")
    parser.add_argument("--jobs", type=int, default=2, help="runs at once, each on one thread")
    arguments = parser.parse_args()
    study = Study(arguments.limn, arguments.data.absolute(), arguments.coco, arguments.out)
    for_each(arguments.jobs, study.runs, study.pretrain)
    for_each(arguments.jobs, ROWS, study.finetune)

    tasks = ("vqa", "accuracy"), ("caption", "cider"), ("scst", "cider")
    rows = [
        [row, *(study.score(row, *task) if ROWS[row][3] or task[0] == "vqa" else "" for task in tasks)] for row in ROWS
    ]
    print_table(["Pre-training", "VQA exact match", "CIDEr", "CIDEr after SCST"], rows)
    flags = {
        "No condition": ("no-condition", "caption"),
        "`caption`": ("flags", "caption"),
        "`dense`": ("flags", "dense"),
    }
    print_table(["Flag", "Mean length"], [[title, study.length(*run)] for title, run in flags.items()])
    rows = [[title, *study.mode(name)] for title, (name, _) in MODES.items()]
    print_table(["One-way branch", "CIDEr", "Seconds to train", "Seconds to caption the test set"], rows)


if __name__ == "__main__":
    main()
