"""The benchmarks are too slow to run here, and need peers. But a name that moves must not break them unnoticed."""

import ast
import pkgutil
import symtable

import pytest
from launching import ROOT

SCRIPTS = {path.stem: path for path in sorted((ROOT / "benchmarks").glob("*.py"))}


def exists(module, name):
    if module in SCRIPTS:
        return name in symtable.symtable(SCRIPTS[module].read_text(), module, "exec").get_identifiers()
    try:
        pkgutil.resolve_name(f"{module}.{name}")
    except (ImportError, AttributeError):
        return False
    return True


@pytest.mark.parametrize("script", SCRIPTS)
def test_what_a_benchmark_imports_from_this_project_exists(script):
    imports = [node for node in ast.walk(ast.parse(SCRIPTS[script].read_text())) if isinstance(node, ast.ImportFrom)]
    own = [node for node in imports if node.module.split(".")[0] in {"ddenn", *SCRIPTS}]
    missing = [(node.module, alias.name) for node in own for alias in node.names if not exists(node.module, alias.name)]
    assert not missing
