"""Import an optional package on use."""

import importlib
from typing import Any

from tnvm.errors import MissingExtraError


def require(module: str, extra: str) -> Any:
    """The imported `module`, or an error that names the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs {module}, from the '{extra}' extra; in the tnvm checkout, run: "
            f'pip install ".[{extra}]"  ({error})'
        ) from error
