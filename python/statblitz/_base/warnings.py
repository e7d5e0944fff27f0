"""Warnings that point at the user's own line."""

import sys
import warnings
from types import FrameType

#: Frames of these packages lie between the user's call and the warning.
_PASSED_OVER = ("statblitz", "sklearn", "contextlib", "functools")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame: FrameType | None = sys._getframe()
    depth = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _PASSED_OVER:
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, category, stacklevel=depth)
