"""Whole runs with `--device cuda`, on the stand-in for a GPU."""

import os

import pytest

from conftest import ROOT, TINY, read_lines, run_json, settings

MODELS = ROOT / "crates/limn/tests/fixtures"
PARTS = {
    "siglip": {"features.extractor": MODELS / "siglip"},
    "dinov2": {"features.extractor": MODELS / "dinov2", "features.size": 28},
    "detr": {"features.extractor": MODELS / "detr", "features.size": 64, "features.regions": 3},
    "mentor": {"mentor.model": MODELS / "smolvlm", "mentor.epochs": 1, "mentor.student_epochs": 1, "scst.epochs": 1},
}


@pytest.mark.parametrize("part", PARTS)
def test_losses_and_captions_are_the_cpus(first, stand_in, tmp_path, part):
    sources = ["--clean", first("clean.jsonl", 20), "--val", first("val.jsonl", 4)]
    sources += ["--unlabelled", first("unlabelled.txt", 4)] * (part == "mentor")
    keys, results = TINY | {"train.epochs": 1, "self_train.rounds": 0} | PARTS[part], []
    for device in "cpu", "cuda":
        run, where = tmp_path / device, ["--device", device, "--precision", "f32"]
        environment = os.environ | stand_in | {"LIMN_CACHE": str(tmp_path / f"{device}-cache")}
        run_json("train", *sources, "--recipe", "demo", *settings(keys), "--out", run, *where, env=environment)
        lines = run_json("caption", run, first("test.jsonl", 2), *where, env=environment)
        losses = [line["losses"] for line in read_lines(run / "metrics.jsonl")]
        results.append((losses, [line["caption"] for line in lines]))
    (losses, captions), on_gpu = results
    assert on_gpu == ([pytest.approx(epoch, rel=1e-4) for epoch in losses], captions)
