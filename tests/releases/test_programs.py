"""The first promise: a program written against a release keeps working."""

import re
import shlex

from tests.releases.interface import describe_commands, describe_modules, find_breaks
from tests.releases.programs import run_blocks, run_command, run_script

MODULE_HEADING = re.compile(r"^#+ `(contextsage\.[\w.]+)`$", re.MULTILINE)
BLOCK = re.compile(r"^(<!-- not run -->\n+)?```python\n((?:(?!```).*\n)*)```", re.MULTILINE)
COMMAND_LINE = re.compile(r"^\$ contextsage (.*)", re.MULTILINE)


def read_pages(tree):
    paths = [tree / "README.md", *tree.glob("docs/**/*.md"), *tree.glob("skills/**/*.md")]
    return {str(path.relative_to(tree)): path.read_text("utf-8") for path in sorted(paths)}


def test_every_public_name_can_be_used_as_before(release, today):
    modules = ["contextsage", *MODULE_HEADING.findall(read_pages(release.tree)["docs/api.md"])]
    promised = release(describe_modules, modules)

    assert {
        "contextsage.ProvenanceStore.atrace",
        "contextsage.Compaction.generation",
        "contextsage.Role.USER",
        "contextsage.compaction.SlidingWindow.push",
        "contextsage.report.render_report",
    } <= set(promised)
    assert find_breaks(promised, today(describe_modules, modules)) == []


def test_every_command_can_be_typed_as_before(release, today):
    promised = release(describe_commands)

    assert {"contextsage trace", "contextsage db upgrade"} <= set(promised)
    assert find_breaks(promised, today(describe_commands)) == []


def test_the_examples_still_run(release, today):
    scripts = sorted(release.tree.glob("examples/*.py"))

    assert scripts
    for script in scripts:
        today(run_script, script)


def test_the_code_in_the_manual_still_runs(release, today, tmp_path, monkeypatch):
    pages = {
        page: [code for not_run, code in BLOCK.findall(text) if not not_run]
        for page, text in read_pages(release.tree).items()
    }

    assert pages["README.md"]
    assert pages["skills/contextsage/SKILL.md"]
    for page, blocks in pages.items():
        (tmp_path / page).mkdir(parents=True)
        monkeypatch.chdir(tmp_path / page)
        today(run_blocks, page, blocks)


def test_what_the_manual_does_with_the_demo_still_works_on_the_releases_demo(release, today):
    text = "\n".join(read_pages(release.tree).values())
    lines = COMMAND_LINE.findall(text)
    # The other blocks that are marked as not run need a provider or a download.
    blocks = [code for not_run, code in BLOCK.findall(text) if not_run and "demo-incident" in code]
    assert release(run_command, "demo") == 0

    assert lines
    assert [line for line in lines if today(run_command, *shlex.split(line)) != 0] == []
    assert blocks
    for block in blocks:
        today(run_blocks, "manual", [block])
