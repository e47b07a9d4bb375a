"""Repeating a measurement over seeds."""

import statistics
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

SEEDS = 0, 1, 2
# Student's t for a 95% interval of the mean of three.
T_VALUE = 4.303


def for_each(jobs: int, names: Iterable[str], work: Callable[[str, int], object]) -> None:
    """Does the work for every name and seed, `jobs` at a time."""
    with ThreadPoolExecutor(jobs) as pool:
        for job in [pool.submit(work, name, seed) for name in names for seed in SEEDS]:
            job.result()


def interval(values: list[float]) -> str:
    return f"{statistics.mean(values):.1f} ± {T_VALUE * statistics.stdev(values) / len(values) ** 0.5:.1f}"


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    for cells in header, ["---"] * len(header), *rows:
        print(f"| {' | '.join(cells)} |")
    print()
