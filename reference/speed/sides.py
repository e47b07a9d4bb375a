"""The processes that are timed. Each has its own, so that its peak memory is its own."""

import json
import os
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

REFERENCE = Path(__file__).parent.parent


@dataclass(frozen=True)
class Turn:
    seconds: float
    gigabytes: float
    # In f32, bf16 and int8.
    multiply_adds: list[int] = field(default_factory=list)
    # With start-up, where `seconds` is without.
    whole_seconds: float = 0.0

    def __str__(self) -> str:
        return f"{self.seconds:.3f}" + f" ({self.whole_seconds:.3f} with start-up)" * bool(self.whole_seconds)


class Resident:
    """A process that stays, and times one turn for each request."""

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, text=True, cwd=REFERENCE, env=os.environ | environment
        )

    def turn(self, request: str) -> Turn:
        assert self.process.stdin and self.process.stdout
        print(request, file=self.process.stdin, flush=True)
        reply = json.loads(next(line for line in self.process.stdout if line.startswith("{")))
        [peak] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())
        return Turn(gigabytes=int(peak) * 1024 / 1e9, **reply)

    def close(self) -> None:
        self.process.communicate()


class Whole:
    """A process that is started anew for each turn, with an empty feature cache, and timed from outside.

    One that prints its own time is given that.
    """

    def __init__(self, command: list[str], environment: dict[str, str] | None = None) -> None:
        self.command, self.environment = command, environment or {}

    def turn(self, request: str) -> Turn:
        with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile() as output:
            start, environment = time.perf_counter(), os.environ | self.environment | {"LIMN_CACHE": cache}
            process = subprocess.Popen(
                self.command, stdin=subprocess.PIPE, stdout=output, stderr=output, cwd=REFERENCE, env=environment
            )
            assert process.stdin
            with process.stdin:
                process.stdin.write(request.encode())
            _, status, usage = os.wait4(process.pid, 0)
            seconds, process.returncode = time.perf_counter() - start, status
            output.seek(0)
            printed = output.read().decode()
        if status:
            raise SystemExit(f"{self.command[:3]} failed:\n{printed}")
        gigabytes, own = usage.ru_maxrss * 1024 / 1e9, re.search(r'{"seconds": (.*)}', printed)
        return Turn(float(own[1]), gigabytes, whole_seconds=seconds) if own else Turn(seconds, gigabytes)

    def close(self) -> None:
        pass
