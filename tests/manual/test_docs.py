"""The manual's links lead somewhere, and the flags and files that it names exist."""

import re
import shlex

import pytest
from launching import ROOT

from ddenn.cli.main import COMMANDS, _command
from ddenn.engine.experiment.jobs import read_job

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("**/*.md"))]


def blocks(page):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.is_file(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_source_files_that_are_named_exist():
    names = {name for page in PAGES for name in re.findall(r"`([\w/-]+/[\w-]+\.(?:py|toml|sbatch))`", prose(page))}
    assert "optimisers/protocol.py" in names
    assert {name for name in names if not (ROOT / name).exists() and not (ROOT / "ddenn" / name).exists()} == set()


def test_every_command_shown_has_flags_that_exist():
    scripts = [text.replace("\\\n", "") for page in PAGES for language, text in blocks(page) if language == "sh"]
    commands = re.findall(rf"\bddenn[ .]((?:{'|'.join(COMMANDS)}) [^\n>|#']*)", "".join(scripts))
    assert len(commands) > 10
    for command in commands:
        _command(shlex.split(command))  # raises InputError for an unknown flag or a missing argument


def test_the_job_files_are_as_the_cluster_page_says(tmp_path):
    page = (ROOT / "docs/cluster.md").read_text(encoding="utf-8")
    (tmp_path / "example.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    assert len(read_job(tmp_path / "example.toml")) == 8
    assert all(read_job(path) for path in (ROOT / "jobs").glob("*.toml"))
