"""Tells real regressions from full disks in crater's build logs.

The names in `__all__` are the public Python API. They are loaded on first use, because the command
imports this package too and has to start quickly.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from craterlog.api import (
        Build,
        CraterlogError,
        Evidence,
        InputError,
        Mark,
        Report,
        Root,
        Store,
        explain,
        explain_log,
    )

__all__ = [
    "Build",
    "CraterlogError",
    "Evidence",
    "InputError",
    "Mark",
    "Report",
    "Root",
    "Store",
    "explain",
    "explain_log",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'craterlog' has no attribute {name!r}")
    from craterlog import api

    return getattr(api, name)
