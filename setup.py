"""Builds each NAME.pyx in src/ as nade._core.NAME. NADE_CHECKED=1 turns on bounds checks."""

import multiprocessing
import os
import shutil
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCE = Path("src")
CHECKED = os.environ.get("NADE_CHECKED") == "1"
# Cython's memoryviews and other support code, once and not in each module, which halves the wheel
SHARED = "nade._core.runtime"
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")

# A user's CFLAGS replaces Python's -O3, so the level is given here. Without contraction, a row
# is rounded alike wherever it stands in a block. Never -ffast-math: it breaks the compensated
# sums and the NaN probe, and linking with it flushes subnormals for the host program.
FLAGS = (
    ["/O2", "/std:c11"]
    if sys.platform == "win32"
    else ["-O3", "-g0", "-fno-wrapv", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
)
if CHECKED:  # a sanitizer takes minutes to instrument the microkernels at a higher level
    FLAGS += ["-O1", "-g1"]

# Cython looks for a cimported module under its dotted name.
declarations = Path("build/pxd")
(declarations / "nade/_core").mkdir(parents=True, exist_ok=True)
for pxd in SOURCE.rglob("*.pxd"):
    shutil.copy2(pxd, declarations / "nade/_core")


class BuildModules(build_ext):
    def build_extensions(self) -> None:
        self.parallel = os.cpu_count()  # as an option of setup(), an editable install drops it
        # Some Pythons link with their own library folder as a RUNPATH. No module here needs one.
        if linker := getattr(self.compiler, "linker_so", None):
            self.compiler.linker_so = [word for word in linker if not word.startswith("-Wl,-rpath")]
        super().build_extensions()


def from_pyx(pyx: Path) -> Extension:
    if pyx.stem == "dispatch":
        sources, headers = [pyx, *sorted(SOURCE.glob("simd/*.c"))], [*SOURCE.glob("simd/*.h")]
    else:
        sources, headers = [pyx], [SOURCE / "simd/microkernels.h"]
    return extension(f"nade._core.{pyx.stem}", sources, headers)


def extension(name: str, sources: list[Path], headers: list[Path]) -> Extension:
    return Extension(
        name,
        [path.as_posix() for path in sources],
        depends=[path.as_posix() for path in headers],
        include_dirs=["src/simd"],
        extra_compile_args=FLAGS,
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if STABLE_ABI else [],
        py_limited_api=STABLE_ABI,
    )


setup(
    ext_modules=cythonize(
        [
            extension(SHARED, [SOURCE / "runtime.c"], []),
            *map(from_pyx, sorted(SOURCE.rglob("*.pyx"))),
        ],
        shared_utility_qualified_name=SHARED,
        # Any other start method would run this file again in each worker.
        nthreads=os.cpu_count() if multiprocessing.get_start_method() == "fork" else 0,
        build_dir="build/checked" if CHECKED else "build/c",
        include_path=[str(declarations)],
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "show_performance_hints": not CHECKED,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
            "freethreading_compatible": True,
        },
    ),
    cmdclass={"build_ext": BuildModules},
    options={"bdist_wheel": {"py_limited_api": "cp311"} if STABLE_ABI else {}},
)
