"""The name under which api.py imports the warnings."""

from ddenn.report.warnings import warnings_for as doubts_about

__all__ = ["doubts_about"]
