"""Fair regression: models whose dependence on sensitive attributes is bounded."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from pyfairml.api import *  # noqa: F403
else:
    # pandas and SciPy are slow to import, so they wait until a public name is first used.

    def __getattr__(name: str) -> Any:
        if name in ("datasets", "sklearn"):
            return import_module(f"pyfairml.{name}")
        if name == "__all__" or not name.startswith("_"):
            public = import_module("pyfairml.api")
            if name in ("__all__", *public.__all__):
                return getattr(public, name)
        raise AttributeError(f"module 'pyfairml' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__", "sklearn"]
