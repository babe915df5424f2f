"""The test's end of plan.c."""

import ctypes
import mmap
import subprocess
from enum import IntEnum
from pathlib import Path
from typing import Any, Callable

import pytest

PLAN_BYTES = 1 << 20


class Fault(IntEnum):
    """See plan.h."""

    NONE = 0
    MEMORY = 1
    LIBRARY = 2
    SHORTAGE = 3
    BREAKAGE = 4
    STUTTER = 5
    DISK = 6


# Each is a fault, and how many calls in a row it strikes.
WALKS = {"memory": (Fault.MEMORY, 1), "no_memory": (Fault.MEMORY, 20), "library": (Fault.LIBRARY, 1),
         "shortage": (Fault.SHORTAGE, 1), "breakage": (Fault.BREAKAGE, 1), "stutter": (Fault.STUTTER, 1),
         "disk": (Fault.DISK, 1), "no_disk": (Fault.DISK, 20)}
MEMORY = "memory no_memory"
ALL = f"{MEMORY} shortage breakage stutter"


class Scenarios:
    """A decorator that takes names of WALKS, and collects a case for each."""

    def __init__(self) -> None:
        self.cases: list[Any] = []

    def __call__(self, names: str) -> Callable[[Any], None]:
        return lambda scenario: self.cases.extend(
            pytest.param(scenario, *WALKS[name], id=f"{scenario.__name__}-{name}") for name in names.split())


class Plan(ctypes.Structure):
    _fields_ = [*((name, ctypes.c_uint64) for name in
                  ("fault", "round", "most_passes", "burst", "strikes", "descriptors_at_exit")),
                ("calendar_shift_s", ctypes.c_int64), ("call", ctypes.c_char * 64),
                ("frames", ctypes.c_void_p * 32)]

    @classmethod
    def create(cls, path: Path) -> "Plan":
        with path.open("w+b") as file:
            file.truncate(PLAN_BYTES)
            return cls.from_buffer(mmap.mmap(file.fileno(), 0))

    def arm(self, fault: Fault, burst: int, most_passes: int) -> None:
        self.round += 1
        self.strikes = 0
        self.burst = burst
        self.most_passes = most_passes
        self.fault = fault

    def disarm(self) -> None:
        self.fault = Fault.NONE

    def last_strike(self, binary: Path) -> str:
        addresses = [hex(frame - 1) for frame in self.frames if frame]
        lines = subprocess.check_output(["addr2line", "-ifpse", binary, *addresses], text=True, input="")
        ours = [line for line in lines.splitlines() if not any(
            mark in line for mark in ("??", " plan.c:", " calls.c:"))]
        return "\n    ".join((f"the last fault was in {self.call.decode()}", *ours))
