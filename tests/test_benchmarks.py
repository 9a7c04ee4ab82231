"""The benchmarks are too slow to run here, and need peers. But a name that moves must not break them unnoticed."""

import ast
import subprocess
import symtable
import sys

from launching import ROOT

SCRIPTS = {path.stem: path for path in sorted((ROOT / "benchmarks").glob("*.py"))}


def imports_from(packages):
    """Gives the benchmarks' statements that import names from any of these packages or scripts."""
    nodes = [node for path in SCRIPTS.values() for node in ast.walk(ast.parse(path.read_text()))]
    statements = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] in packages]
    assert statements
    return statements


def test_what_the_benchmarks_import_from_ddenn_exists():
    # In a process of its own, since some of these modules start MPI.
    program = "\n".join(map(ast.unparse, imports_from({"ddenn"})))
    outcome = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert outcome.returncode == 0, outcome.stderr


def test_what_the_benchmarks_import_from_each_other_exists():
    for statement in imports_from(SCRIPTS):
        table = symtable.symtable(SCRIPTS[statement.module].read_text(), statement.module, "exec")
        assert {alias.name for alias in statement.names} <= set(table.get_identifiers()), statement.module
