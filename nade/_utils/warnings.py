"""Warnings that point at the user's own line."""

import sys
import warnings
from types import FrameType

from sklearn.exceptions import ConvergenceWarning


def warn_user(message: str, category: type[Warning] = ConvergenceWarning) -> None:
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "nade":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
