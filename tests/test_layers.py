"""Imports point down the layers, and each heavy library has one user."""

import ast
import subprocess
import sys
from pathlib import Path

import ddenn

PACKAGE = Path(ddenn.__file__).parent
ONLY_USERS = {
    "mpi4py": {"engine"},
    "h5py": {"engine"},
    "matplotlib": {"report", "networks", "functions", "circuits", "modules"},
    "torch": {"modules", "module_copy", "module_state", "training", "functions"},
}


def imports():
    """Each part of the package, with the full names that it imports."""
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((part, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                yield from ((part, [*node.module.split("."), alias.name]) for alias in node.names)


def test_each_heavy_library_has_one_user():
    assert {library: {part for part, name in imports() if name[0] == library} for library in ONLY_USERS} == ONLY_USERS


def test_kernels_lie_where_the_cache_looks_for_changes():
    makers = (["kernel"], ["routine"], ["inline"])
    users = {part for part, name in imports() if name[:3] == ["ddenn", "kernels", "compile"] and name[3:] in makers}
    assert users == {"kernels", "networks", "circuits"}


def test_only_the_package_and_the_commands_are_imported_by_a_string():
    users = {
        path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py") if "import_module(" in path.read_text()
    }
    assert users == {"__init__.py", "moved.py", "subjects.py", "cli/main.py", "user_code.py"}


def test_a_command_can_limit_blas_threads_before_numpy_is_loaded():
    check = "import sys, ddenn.cli.main; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=PACKAGE.parent, check=False).returncode == 0
