"""These need `LIMN_MPI`, a limn that was built with the `mpi` feature."""

import os
import signal
import subprocess
import time

import pytest

from conftest import LIMN, SMALL, TINY, read_lines, run_json, settings

LIMN_MPI = os.environ["LIMN_MPI"]
# Each rank draws its own masks, so only a run with none can be compared step by step.
NO_MASKS = {
    "objective.two_way_share": 1.0,
    "objective.word_mask": 0,
    "objective.region_mask": 0,
    "objective.mismatch": 0,
}
NO_MASKS |= {"self_train.region_mask": 0}


def mpirun(ranks):
    return [
        "mpirun",
        "-n",
        str(ranks),
        "--oversubscribe",
        "--bind-to",
        "none",
        *["--allow-run-as-root"] * (os.geteuid() == 0),
    ]


def on_ranks(ranks, *arguments, **options):
    return run_json(*arguments, "--threads", 1, "--precision", "f32", launcher=mpirun(ranks), limn=LIMN_MPI, **options)


def every_stage(first, out, keys):
    sources = {"clean": 300, "noisy": 40, "val": 41}
    given = [part for role, count in sources.items() for part in (f"--{role}", first(f"{role}.jsonl", count))]
    keys = SMALL | {"codistill.student_epochs": 1, "codistill.teacher_epochs": 1, "scst.epochs": 1} | keys
    return [
        "train",
        *given,
        "--unlabelled",
        first("unlabelled.txt", 41),
        "--recipe",
        "demo",
        *settings(keys),
        "--out",
        out,
    ]


def assert_same_losses(run, other, tolerance):
    for ours, theirs in zip(read_lines(run / "metrics.jsonl"), read_lines(other / "metrics.jsonl"), strict=True):
        # SCST draws its samples from each rank's own stream.
        if ours["stage"] != "scst":
            assert ours["losses"] == pytest.approx(theirs["losses"], rel=tolerance), ours["stage"]


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_give_one_ranks_losses_in_every_stage(first, tmp_path, ranks):
    stages = [on_ranks(count, *every_stage(first, tmp_path / str(count), NO_MASKS)) for count in (1, ranks)]
    assert [line["stage"] for line in stages[1]] == ["teacher", "codistill", "self-train-1", "scst"]
    assert_same_losses(tmp_path / "1", tmp_path / str(ranks), 1e-4)


def test_a_rank_with_no_rows_or_no_questions_changes_nothing(first, tmp_path):
    train = [
        "train",
        "--clean",
        first("clean.jsonl", 30),
        "--recipe",
        "demo",
        *settings(SMALL | NO_MASKS | {"train.batch_size": 4}),
    ]
    for ranks in 1, 3:
        on_ranks(ranks, *train, "--out", tmp_path / str(ranks))
    assert_same_losses(tmp_path / "1", tmp_path / "3", 1e-4)


def test_81_items_give_81_predictions_and_each_is_computed_once(demo, first, tmp_path):
    items, fresh = first("test.jsonl", 81), {"env": os.environ | {"LIMN_CACHE": str(tmp_path / "cache")}}
    assert on_ranks(2, "features", items, "--recipe", "demo", **fresh) == [{"images": 81, "computed": 81}]
    for command in ["caption", demo], ["ask", demo], ["clean", "--run", demo, "--threshold", "-99"], ["eval", demo]:
        assert on_ranks(2, *command, items) == on_ranks(1, *command, items)
    on_ranks(2, "caption", demo, items, "--out", tmp_path / "captions.jsonl")
    assert len(read_lines(tmp_path / "captions.jsonl")) == 81


def test_a_killed_rank_ends_the_job_and_the_same_command_resumes_it(first, tmp_path):
    keys = {"train.epochs": 12, "model.dropout": 0.1}
    train = every_stage(first, tmp_path / "broken", keys)
    job = subprocess.Popen([*mpirun(2), LIMN_MPI, *map(str, train), "--threads", "1", "--precision", "f32"])
    while not (tmp_path / "broken/stages/teacher/unfinished/checkpoint.safetensors").exists():
        assert job.poll() is None
        time.sleep(0.002)
    os.kill(int(subprocess.check_output(["pgrep", "--newest", "--parent", str(job.pid)])), signal.SIGKILL)
    assert job.wait(timeout=60) != 0
    assert on_ranks(2, *train) == on_ranks(2, *every_stage(first, tmp_path / "whole", keys))
    weights = [(tmp_path / run / "stages/scst/model.safetensors").read_bytes() for run in ("broken", "whole")]
    assert weights[0] == weights[1]


def test_a_build_without_mpi_refuses_to_be_a_rank(scenes):
    done = subprocess.run([*mpirun(2), LIMN, "check", scenes / "val.jsonl"], text=True, capture_output=True)
    assert done.returncode != 0 and "built without MPI" in done.stderr


def test_two_ranks_on_the_gpus_stand_in_train_as_one_cpu_does(first, stand_in, tmp_path):
    keys = TINY | NO_MASKS
    train = ["train", "--clean", first("clean.jsonl", 30), "--recipe", "demo", *settings(keys)]
    on_ranks(1, *train, "--out", tmp_path / "cpu")
    on_ranks(2, *train, "--out", tmp_path / "gpu", "--device", "cuda", env=os.environ | stand_in)
    assert_same_losses(tmp_path / "cpu", tmp_path / "gpu", 1e-3)
