"""The pages agree with each other, and with the code that they name."""

import re
from pathlib import Path

import pytest

from tests.docs import config_page

REPOSITORY = Path(__file__).parents[2]
MANUAL = sorted(REPOSITORY.glob("docs/**/*.md"))
PAGES = [*sorted(REPOSITORY.glob("*.md")), *MANUAL]

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda p: str(p.relative_to(REPOSITORY)))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)


def links(page):
    """The file and the anchor of each link within the repository."""
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_resolve(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path), path


def test_the_readme_links_to_every_page():
    assert set(MANUAL) <= {path for path, _ in links(REPOSITORY / "README.md")}


def test_named_benchmarks_exist():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    named = re.findall(r"(?:`|benchmarks\.)(speed|accuracy|reliability)\.(\w+)", text)
    files = {(path.parent.name, path.stem) for path in REPOSITORY.glob("benchmarks/*/*.py")}
    assert named
    assert set(named) <= files


def test_the_config_reference_is_current():
    current = config_page.PAGE.read_text("utf-8") == config_page.page()
    assert current, "run `python -m tests.docs.config_page`"
