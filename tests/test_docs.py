"""The code in the README, the manual and the skill runs, and prints what the page says."""

import re
from pathlib import Path

import pytest

import contextsage
import contextsage.compaction
import contextsage.report

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("skills/*/SKILL.md")]
EXAMPLE = re.compile(
    r"^(?P<not_run><!-- not run -->\n+)?```python\n(?P<code>(?:(?!```).*\n)*)```\n"
    r"(?:\n*```text\n(?P<output>(?:(?!```).*\n)*)```)?",
    re.MULTILINE,
)


def examples(page):
    return list(EXAMPLE.finditer(page.read_text(encoding="utf-8")))


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_a_pages_code_prints_what_the_page_shows(page, capsys):
    names = {"__name__": "__main__"}
    try:
        for example in examples(page):
            code = compile(example["code"], page.name, "exec", dont_inherit=True)
            if example["not_run"]:
                continue
            exec(code, names)
            printed = capsys.readouterr().out
            if example["output"] is not None:
                assert printed.strip() == example["output"].strip()
    finally:
        for value in names.values():
            if isinstance(value, contextsage.ProvenanceStore):
                value.close()


@pytest.mark.parametrize("module", [contextsage, contextsage.compaction, contextsage.report])
def test_every_export_exists_and_is_on_the_api_page(module):
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in module.__all__ if not hasattr(module, name)] == []
    assert [name for name in module.__all__ if not re.search(rf"`{name}\b", page)] == []
