import ast

import pytest

from contextsage.analysis.folding.fold import TextFolder
from contextsage.errors import ConfigurationError
from tests.analysis.folding.texts import clock, fenced, fold, functions, kinds


def repeated(line, head="", tail=""):
    return head + "\n".join(line.format(at=at, clock=clock(at)) for at in range(45)) + tail


LIKE_LOGS = {
    "python": repeated('logger.info("{clock} INFO step {at} done")', "import logging\n"),
    "keywords": repeated("emit(\n    level=INFO, at={at},\n    time=now(),\n)", "import logs\n"),
    "javascript": repeated("  job{at}: {{\n    error: null,\n  }},", "const jobs = {\n", "\n};"),
    "sql": repeated("INSERT INTO logs VALUES ({at}, '2026-03-01 {clock}', 'INFO');"),
    "sql rows": repeated("({at}, '{clock}', 5),", "INSERT INTO logs VALUES\n", "\n(0, '', 0);"),
    "bash": repeated('echo "2026-03-01 {clock} INFO step {at} done"', "#!/bin/bash\n"),
    "commands": repeated("kubectl delete pod cart-{at} -n shop"),
}
BRACED = {
    "javascript": ("", "function step{at}(rows) {{", "}}", ""),
    "typescript": ("", "function step{at}(rows: Row[]): void {{", "}}", ""),
    "go": ("package main\n", "func step{at}(rows []int) {{", "}}", ""),
    "rust": ("", "fn step{at}(rows: &[u8]) {{", "}}", ""),
    "c": ("", "void step{at}(int rows) {{", "}}", ""),
    "java": ("public class Steps {\n", "public void step{at}(int rows) {{", "}}", "\n}"),
}


@pytest.mark.parametrize("policy", ["balanced", "maximum_compression"])
@pytest.mark.parametrize("name", LIKE_LOGS)
def test_code_that_repeats_like_a_log_is_left_as_written(name, policy):
    folded = fold(LIKE_LOGS[name], policy)
    assert (folded.text, set(kinds(folded))) == (LIKE_LOGS[name], {"code"})


@pytest.mark.parametrize("name", LIKE_LOGS)
def test_code_in_a_language_that_is_not_allowed_is_not_mangled_either(name):
    folded = fold(LIKE_LOGS[name], code_languages=[])
    assert (folded.text, kinds(folded)) == (LIKE_LOGS[name], [])


def test_yaml_with_log_like_keys_is_left_as_written():
    text = repeated("- name: check{at}\n  error: the check has failed\n  retries: {at}")
    assert fold(text).text == text


@pytest.mark.parametrize("language", ["python", "yaml", "cobol"])
def test_a_fence_that_names_a_language_is_never_read_as_a_log(language):
    text = fenced(language, repeated("2026-03-01 {clock} INFO step {at} done"))
    assert fold(text).text == text


@pytest.mark.parametrize("count", [60, 900], ids=["one piece", "several pieces"])
def test_a_long_python_listing_shrinks_to_signatures_and_still_parses(count):
    text = fold(functions(count)).text
    assert text.startswith("def step_0(rows, limit=0):\n    ...  # 3 lines left out\n")
    assert [node.name for node in ast.parse(text).body] == [f"step_{at}" for at in range(count)]
    assert "sort" not in text


@pytest.mark.parametrize("language", BRACED)
@pytest.mark.parametrize("in_fence", [True, False])
def test_a_long_listing_with_braces_shrinks_to_signatures(language, in_fence):
    head, opening, closing, tail = BRACED[language]

    def listing(body):
        text = repeated(f"{opening}\n{body}{closing}", head, tail)
        return fenced(language, text) if in_fence else text

    assert fold(listing("  check(rows);\n" * 4)).text == listing("  // 4 lines left out\n")


def test_a_listing_keeps_its_line_numbers():
    lines = [f"{at:6}\t{line}" for at, line in enumerate(functions(60).split("\n"), 1)]
    kept = fold("\n".join(lines)).text.split("\n")
    assert kept[:4] == [lines[0], "    ...  # 3 lines left out", lines[4], lines[5]]


def test_only_allowed_languages_are_code():
    text = fenced("py", functions(60))
    assert kinds(fold(text, code_languages=["Python"])) == ["code"]
    other = fold(text, code_languages=["sql"])
    assert (other.text, kinds(other)) == (text, [])


def test_a_language_beyond_the_defaults_can_be_allowed():
    text = fenced("lua", "print(1)")
    assert (kinds(fold(text)), kinds(fold(text, code_languages=["lua"]))) == ([], ["code"])


@pytest.mark.parametrize(
    "text",
    [
        "Select the file from the list.",
        "import duties are high",
        "cat food is on sale",
        "cd player",
    ],
)
def test_prose_that_begins_like_code_is_text(text):
    assert kinds(fold(text)) == []


def test_code_is_never_run(tmp_path):
    mark = tmp_path / "ran"
    text = f"{fenced('python', f'open({str(mark)!r}, chr(119))')}\n{fenced('sh', f'touch {mark}')}"
    assert kinds(fold(text)) == ["code", "code"]
    assert not mark.exists()


@pytest.mark.parametrize("languages", ["python", ["klingon"], ["cobol"], [3], 3])
def test_a_bad_allowlist_is_refused(languages):
    with pytest.raises(ConfigurationError, match="code_languages"):
        TextFolder(code_languages=languages)
