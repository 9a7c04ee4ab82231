"""The generated reference agrees with the code, and the examples in docstrings run."""

import doctest
import re
import runpy

import pytest
from launching import ROOT

import ddenn

GENERATOR = runpy.run_path(ROOT / "docs/reference/generate.py")
PUBLIC = GENERATOR["public_objects"]()


@pytest.mark.parametrize("page", GENERATOR["PAGES"])
def test_the_page_is_what_the_code_would_write(page):
    stored = (GENERATOR["FOLDER"] / page).read_text(encoding="utf-8")
    assert stored.splitlines() == GENERATOR["PAGES"][page]().splitlines(), "run `make reference`, and commit the page"


def test_every_environment_variable_is_listed():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "ddenn").rglob("*.py"))
    listed = re.findall(r"^\| `(DDENN_\w+)`", GENERATOR["commands_page"](), re.MULTILINE)
    assert set(listed) == set(re.findall(r'"(DDENN_\w+)"', source))


@pytest.mark.parametrize("name", [name for name, value in PUBLIC.items() if ">>>" in value.__doc__])
def test_the_example_in_a_docstring_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, PUBLIC | {"ddenn": ddenn}, name, None, None)
    assert doctest.DocTestRunner(verbose=False).run(example).failed == 0
