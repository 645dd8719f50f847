"""Optional packages, and what to say when one is missing."""

import importlib.util

from fuze_edge.errors import FuzeError


def require(package: str, extra: str) -> None:
    """Call before importing `package`, which the install extra named `extra` provides."""
    if importlib.util.find_spec(package) is None:
        raise FuzeError(
            f"this needs the package {package}, which is not installed: "
            f"run `pip install '.[{extra}]'` in the fuze-edge checkout"
        )
