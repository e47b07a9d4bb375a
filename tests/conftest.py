"""The second tier: the installed Python package, the pages in a browser, several ranks, and the GPU's code path."""

import contextlib
import json
import os
import pathlib
import subprocess

import pytest

ROOT = pathlib.Path(__file__).parent.parent
LIMN = os.environ.get("LIMN", str(ROOT / "target/release/limn"))


def run_json(*arguments, launcher=(), limn=LIMN, **options):
    done = subprocess.run([*launcher, limn, *map(str, arguments), "--json"], text=True, capture_output=True, **options)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def settings(keys):
    return [part for key, value in keys.items() for part in ("--set", f"{key}={json.dumps(value, default=str)}")]


SMALL = {"train.epochs": 2, "train.min_steps": 0, "model.width": 32, "model.inner": 32, "model.cross_layers": 1}
TINY = SMALL | {"model.width": 8, "model.inner": 8, "model.heads": 1, "features.grid": 1}


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    os.environ["LIMN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def demo(tmp_path_factory, cache):
    run = tmp_path_factory.mktemp("runs") / "demo"
    run_json("demo", "--out", run)
    return run


@pytest.fixture(scope="session")
def scenes(demo):
    return demo / "scenes-0"


@pytest.fixture(scope="session")
def first(scenes):
    """The first lines of one of the demo's files, in a file of their own."""

    def cut(name, count):
        path = scenes / f"{count}-{name}"
        path.write_text("".join((scenes / name).read_text().splitlines(keepends=True)[:count]))
        return path

    return cut


@contextlib.contextmanager
def serving(*arguments, cwd=None):
    with subprocess.Popen(
        [LIMN, "serve", *map(str, arguments), "--port", "0", "--json"], stdout=subprocess.PIPE, cwd=cwd
    ) as server:
        try:
            yield json.loads(server.stdout.readline())["url"]
        finally:
            server.kill()


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    """The environment in which `--device cuda` runs its kernels on the CPU."""
    folder = tmp_path_factory.mktemp("gpu") / "cuda"
    subprocess.run([ROOT / "crates/limn-engine/tests/stand_in/build", folder], check=True)
    return {"LD_LIBRARY_PATH": str(folder)}
