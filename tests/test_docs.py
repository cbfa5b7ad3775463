"""The manual against the product."""

import re
from pathlib import Path

import click
import pytest

from memtoll import sql
from memtoll.harness.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def commands(group=main, words=("memtoll",)):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*words, name))
        else:
            yield " ".join((*words, name)), command


FLAGS = {
    name: {
        flag for option in command.params for flag in option.secondary_opts or option.opts if flag[:2] == "--"
    }
    for name, command in commands()
}


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.+)", prose, re.MULTILINE)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchors(target).count(anchor) == 1, f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"]({page.relative_to(ROOT)})" not in readme] == []


def test_every_page_that_the_source_or_a_template_names_exists():
    folders = [ROOT / name for name in ("proxy", "analyzer", "harness", "tests")]
    files = [
        file for folder in folders for kind in ("py", "toml", "j2") for file in folder.rglob(f"*.{kind}")
    ]
    named = {page for file in files for page in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert "docs/own-work.md" in named and [page for page in named if not (ROOT / page).exists()] == []


def test_every_view_and_flag_is_documented():
    assert [view for view in sql.view_names() if f"sql/views/{view}.sql" not in MANUAL] == []
    assert [(name, flag) for name, flags in FLAGS.items() for flag in flags if flag not in MANUAL] == []


def test_every_flag_in_an_example_exists():
    for name, flags in FLAGS.items():
        for example in re.findall(rf"{name}\b([^`#\n]*)", MANUAL.replace("\\\n", " ")):
            used = set(re.findall(r" (--[a-z-]+)", example.partition(" -- ")[0]))
            assert used <= flags | {"--help"}, name + example


def test_every_file_that_the_architecture_page_names_exists():
    page = (ROOT / "docs" / "architecture.md").read_text()
    paths = re.findall(r"`((?:proxy|sql|analyzer|harness|tests)/[\w/.]*)`", page)
    assert len(paths) > 50 and [path for path in paths if not (ROOT / path).exists()] == []
