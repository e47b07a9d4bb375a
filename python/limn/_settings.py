"""What the command line takes as options of every command."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]


@dataclass(frozen=True)
class Options:
    """`images` is the folder that a data set's paths are relative to, and `columns` maps keys to column names."""

    images: Path | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    device: str = "auto"
    precision: Literal["auto", "f32", "bf16", "int8"] = "auto"
    threads: int | None = None


def native(options: Options | None) -> dict[str, object]:
    options = options or Options()
    columns = [f"{key}={name}" for key, name in options.columns.items()]
    return vars(options) | {"columns": columns, "threads": options.threads or 0}


def listed(paths: Paths) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
