import _thread
import concurrent.futures
import logging
import multiprocessing
import signal
import threading

import pytest
from PIL import Image

import limn
from conftest import SMALL, read_lines, run_json


def test_paths_bytes_and_pillow_images_give_the_command_lines_captions(demo, scenes):
    model, path = limn.load(demo), scenes / "images/test-00003.png"
    [expected] = run_json("caption", demo, path, "--style", "dense")
    sideways = Image.open(path).transpose(Image.Transpose.ROTATE_90)
    sideways.getexif()[274] = 6
    lines = model.caption([path, path.read_bytes(), Image.open(path), sideways], style="dense")
    assert [(line["caption"], line["confidence"]) for line in lines] == [
        (expected["caption"], expected["confidence"])
    ] * 4
    assert [line["image"] for line in lines] == [str(path), None, None, None]
    assert len(model.caption(Image.open(path).convert("CMYK"), n=3)) == 3


def test_each_function_gives_what_its_command_does(demo, scenes):
    model, test, noisy = limn.load(demo), scenes / "test.jsonl", scenes / "noisy.jsonl"
    assert limn.score(model.caption(test), test) == run_json("eval", demo, test)[0]
    answers = model.ask(test)
    assert answers == run_json("ask", demo, test)
    again = model.ask([line["image"] for line in answers], [line["question"] for line in answers])
    assert [line["answer"] for line in again] == [line["answer"] for line in answers]
    cleaned = limn.clean(noisy, run=demo)
    assert cleaned == run_json("clean", "--run", demo, noisy)
    assert model.score(cleaned[0]["image"], [cleaned[0]["original"], "buy now"])[0]["score"] == cleaned[0]["score"]


def test_mistakes_are_ordinary_exceptions_and_broken_items_are_logged(demo, scenes, tmp_path, caplog):
    model, image = limn.load(demo), (scenes / "images/test-00000.png").read_bytes()
    for error, match, mistake in [
        (FileNotFoundError, "not a run", lambda: limn.load(tmp_path / "nowhere")),
        (FileNotFoundError, "gone.jpg", lambda: model.caption("gone.jpg")),
        (ValueError, "image 1: not a JPEG", lambda: model.caption([image, b"text"])),
        (ValueError, "no style poem", lambda: model.caption(image, style="poem")),
        (ValueError, "2 images and 3 texts", lambda: model.score([image, image], ["a", "b", "c"])),
        (TypeError, "not int", lambda: model.caption([7])),
        (ValueError, "unknown key", lambda: limn.train(scenes, out=tmp_path, settings={"train.epoch": 1})),
    ]:
        with pytest.raises(error, match=match):
            mistake()
    (tmp_path / "good.png").write_bytes(image)
    (tmp_path / "bad.png").write_bytes(image[:50])
    assert len(model.caption(tmp_path)) == 1
    assert "bad.png" in caplog.text


def test_ctrl_c_stops_training_while_other_threads_run_and_the_same_call_resumes(first, tmp_path, caplog):
    def train(out):
        keys = SMALL | {"train.epochs": 10}
        return limn.train(first("clean.jsonl", 600), out=tmp_path / out, recipe="demo", settings=keys, seed=3)

    def interrupt():
        while not (tmp_path / "broken/stages/teacher/unfinished/checkpoint.safetensors").exists():
            threading.Event().wait(0.002)
        _thread.interrupt_main()

    # A shell's background jobs start with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        train("broken")
    assert not (tmp_path / "broken/stages/teacher/model.json").exists()
    with caplog.at_level(logging.INFO, "limn"):
        assert train("broken").stages == train("whole").stages
    assert "validation CIDEr" in caplog.text
    assert read_lines(tmp_path / "broken/metrics.jsonl") == read_lines(tmp_path / "whole/metrics.jsonl")


def test_a_model_serves_threads_and_a_forked_process(demo, scenes):
    model, paths = limn.load(demo), sorted(scenes.glob("images/test-0000*"))
    expected = [[line] for line in model.caption(paths)]
    assert list(concurrent.futures.ThreadPoolExecutor(4).map(model.caption, paths)) == expected
    receiver, sender = multiprocessing.Pipe()
    multiprocessing.get_context("fork").Process(
        target=lambda: sender.send(model.caption(paths[0])), daemon=True
    ).start()
    assert receiver.poll(60) and receiver.recv() == expected[0]
