"""Runs the README's commands. `.ci/run` itself runs its `cargo test`, and its two installs."""

import re
import shlex
import shutil
import subprocess
import sys
import urllib.request

from conftest import LIMN, ROOT, serving

README = (ROOT / "README.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)


def test_its_commands_work_on_a_folder_with_the_files_that_it_names(first, tmp_path):
    (tmp_path / "images").symlink_to(first("val.jsonl", 1).parent / "images")
    shutil.copy(first("val.jsonl", 12), tmp_path / "captions.jsonl")
    shutil.copy(first("noisy.jsonl", 4), tmp_path / "alt-text.jsonl")
    for folder, name in ("photos", "unlabelled-00000.png"), ("holiday", "test-00000.png"):
        (tmp_path / folder).mkdir()
        shutil.copy(tmp_path / "images" / name, tmp_path / folder)
    commands = [shlex.split(line, comments=True) for block in blocks("sh") for line in block.splitlines()]
    own = [command[1:] for command in commands if command[0] == "limn"]
    assert [command[0] for command in own] == ["train", "caption", "clean", "serve"]
    # With defaults, but for the 400 steps that so few images would be padded to.
    for command in [*own[0], "--set", "train.min_steps=20"], *own[1:3]:
        subprocess.run([LIMN, *command], cwd=tmp_path, check=True)
    with serving(*own[3][1:], cwd=tmp_path) as url:
        assert urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/api/review").status == 200
    [script] = blocks("python")
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).strip()


def test_its_other_commands_are_those_that_ci_runs():
    script = (ROOT / ".ci/run").read_text()
    others = [line.split("#")[0].strip() for block in blocks("sh") for line in block.splitlines()]
    # The `demo` fixture runs the one that is left.
    assert [line for line in others if not line.startswith("limn ") and line not in script] == [
        "cargo run --release -- demo"
    ]
