"""The docs' examples work as written, and their links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import calibkit as ck

ROOT = Path(__file__).parents[1]
DOCS = sorted(ROOT.glob("docs/*.md"))
PAGES = [*DOCS, *ROOT.glob("*.md"), *ROOT.glob("workflows/**/README.md"), ROOT / "data/README.md"]


def examples(page, language):
    pattern = rf"(?<!<!-- not run -->\n)^```{language}\n(.*?)^```"
    return "\n".join(re.findall(pattern, page.read_text(), re.DOTALL | re.MULTILINE))


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in [*DOCS, ROOT / "README.md"] if examples(page, "python")], ids=str
)
def test_python_examples_run(page, tmp_path):
    (tmp_path / "example.py").write_text(examples(page, "python"))
    subprocess.run([sys.executable, "example.py"], cwd=tmp_path, check=True)


@pytest.mark.slow
def test_the_quickstart_runs(tmp_path):
    subprocess.run(
        ["sh", "-ec", examples(ROOT / "docs/quickstart.md", "sh")], cwd=tmp_path, check=True
    )
    assert (tmp_path / "stream/out/report.pdf").exists()


def test_links_lead_somewhere():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    ]
    assert len(links) > 50
    assert [link for link in links if not link.exists()] == []


def test_every_public_name_exists_and_is_in_the_reference():
    reference = (ROOT / "docs/api.md").read_text()
    for name in ck.__all__:
        assert getattr(ck, name).__doc__, name
        assert re.search(rf"`(ck\.)?{name}\b", reference), name
