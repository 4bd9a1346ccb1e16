"""Importing a large module while someone waits for it."""

import gc
import importlib
import threading
from functools import cache

_loading = threading.Lock()


@cache
def load(name: str) -> None:
    """Nearly all that an import makes lives for good, so the collector need look at it neither now nor later."""
    with _loading:
        gc.disable()
        try:
            importlib.import_module(name)
            gc.freeze()
        finally:
            gc.enable()


def give_way() -> None:
    """Background work would share the interpreter with the import, and so keep its client waiting."""
    with _loading:
        pass
