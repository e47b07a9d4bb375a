"""Kills a run with every stage at random moments, and compares its end with an unbroken run's, byte for byte."""

import argparse
import json
import random
import signal
import subprocess
import tempfile
import time
from pathlib import Path

MENTOR = Path(__file__).parent.parent / "crates/limn/tests/fixtures/smolvlm"
SETTINGS = [f"mentor.model={MENTOR}", "mentor.most_labelled=500", "mentor.most_believed=0", "mentor.epochs=4"]
SETTINGS += ["model.dropout=0.1", "model.width=32", "model.inner=64", "train.epochs=4", "train.min_steps=100"]
SETTINGS += ["codistill.student_epochs=2", "mentor.student_epochs=3", "scst.epochs=3", "self_train.epochs=3"]


def finished(run: Path) -> list[str]:
    record = run / "run.json"
    return [stage["stage"] for stage in json.loads(record.read_text())["stages"]] if record.exists() else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path, help="the scenes' folder in a run that `limn demo --out` wrote")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--signal", default="SIGKILL")
    parser.add_argument("--limn", type=Path, default="target/release/limn")
    arguments = parser.parse_args()
    train = [arguments.limn, "train", "--recipe", "demo", "--unlabelled", arguments.scenes / "unlabelled.txt"]
    train += [part for role in ("clean", "noisy", "val") for part in (f"--{role}", arguments.scenes / f"{role}.jsonl")]
    train += [part for setting in SETTINGS for part in ("--set", setting)]
    random.seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        whole, broken, quiet = Path(scratch, "whole"), Path(scratch, "broken"), subprocess.DEVNULL
        process, ends, start = subprocess.Popen([*train, "--out", whole], stderr=quiet), [0.0], time.monotonic()
        while process.poll() is None:
            ends += [time.monotonic() - start] * (1 + len(finished(whole)) - len(ends))
            time.sleep(0.01)
        stages, kills = finished(whole), []
        # Each stage gets its share of the kills, at moments drawn from the time that it takes unbroken.
        for kill in range(arguments.kills):
            stage = min(kill * len(stages) // arguments.kills, len(ends) - 2)
            process = subprocess.Popen([*train, "--out", broken], stdout=quiet, stderr=quiet)
            while len(finished(broken)) < stage and process.poll() is None:
                time.sleep(0.01)
            time.sleep(random.uniform(0, 0.6) * (ends[stage + 1] - ends[stage]))
            process.send_signal(signal.Signals[arguments.signal])
            kills += [[*stages, "the report"][len(finished(broken))]] * (process.wait() < 0)
        subprocess.run([*train, "--out", broken], stdout=quiet, stderr=quiet, check=True)
        files = [sorted(path.relative_to(run) for path in run.rglob("*") if path.is_file()) for run in (whole, broken)]
        compared = [path for path in files[0] if path.name != "report.html"]
        differing = [str(path) for path in compared if (whole / path).read_bytes() != (broken / path).read_bytes()]
        print(f"{len(kills)} kills, in: {', '.join(kills)}")
        print(f"{len(compared)} files compared; differing: {differing}; left over: {set(files[1]) - set(files[0])}")


if __name__ == "__main__":
    main()
