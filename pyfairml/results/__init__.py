"""The public classes that hold results. They delegate numbers and display to the layers below."""

from pyfairml.results.results import Results

__all__ = ["Results"]
