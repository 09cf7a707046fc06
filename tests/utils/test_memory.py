"""The memory that a job is allowed to plan on."""

import ctypes
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import nade
from nade._utils import memory


def test_windows_is_asked_for_its_physical_memory(monkeypatch):
    class Status(ctypes.Structure):
        _fields_ = (
            ("dwLength", ctypes.c_uint32),
            ("dwMemoryLoad", ctypes.c_uint32),
            ("ullTotalPhys", ctypes.c_uint64),
            ("others", ctypes.c_uint64 * 6),
        )

    def fill(buffer):
        status = Status.from_buffer(buffer)
        status.dwMemoryLoad, status.ullTotalPhys = 50, 3 * 2**32
        return status.dwLength == ctypes.sizeof(Status)

    windll = SimpleNamespace(kernel32=SimpleNamespace(GlobalMemoryStatusEx=fill))
    monkeypatch.setattr(ctypes, "windll", windll, raising=False)
    monkeypatch.setattr(memory, "sys", SimpleNamespace(platform="win32"))
    assert memory.available_bytes() == 3 * 2**32


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
@pytest.mark.parametrize(("name", "field"), [("RLIMIT_AS", "VmSize:"), ("RLIMIT_DATA", "VmData:")])
def test_a_fit_that_would_pass_the_limit_of_its_process_is_refused(name, field):
    import resource

    with open("/proc/self/status") as file:
        used = next(int(line.split()[1]) * 1024 for line in file if line.startswith(field))
    which, X = getattr(resource, name), np.eye(40, dtype=np.uint8)
    before = resource.getrlimit(which)
    resource.setrlimit(which, (used + 2**28, before[1]))
    try:
        assert 2**27 < memory.available_bytes() < 2**28 + 2**24
        with pytest.raises(ValueError, match="GiB of memory"):
            nade.NADE(100_000).fit(X)
    finally:
        resource.setrlimit(which, before)
