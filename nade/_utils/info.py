"""What this installation runs on."""

import platform
from importlib.metadata import version

import scipy

from nade._core import dispatch

__version__ = "0.3.0"


def show_config() -> None:
    """Print the instruction set in use, the BLAS library and the versions of the dependencies."""
    blas = scipy.show_config(mode="dicts")["Build Dependencies"]["blas"]
    lines = {
        "nade": __version__,
        "instruction set": dispatch.IN_USE,
        "NADE_SIMD may be": ", ".join(dispatch.AVAILABLE),
        "BLAS": f"{blas['name']} {blas.get('version', '')}",
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        **{name: version(name) for name in ("numpy", "scipy", "scikit-learn", "joblib")},
    }
    for name, value in lines.items():
        print(f"{name:>16}: {value}")
