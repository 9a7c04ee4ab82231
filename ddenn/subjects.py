"""The one way from shared code to a subject: `networks`, `functions`, `circuits` or `modules`.

A subject's modules are imported when they are first used, so no subject pays for another, or needs it to be there.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Any


def subject_of(config: Mapping[str, Any]) -> str:
    """Names the subject of the experiment that a result file's `config` describes."""
    if config.get("kind", "rows") != "rows":
        return "functions"
    return {"circuit": "circuits", "train": "modules"}.get(config["method"], "networks")


def module_of(subject: str, role: str) -> Any:
    """Imports the module in which a subject plays one `role`, such as "summary", "figures" or "exports"."""
    return import_module(f"ddenn.{subject}.{role}")
