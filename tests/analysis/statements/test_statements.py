import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.statements import MEASURES, read_examples
from contextsage.analysis.statements.detect import MAX_STATEMENT_CHARACTERS, find_statements
from contextsage.records import FactKind, Role

DEVELOPMENT = read_examples("development")


def find(text, role=Role.USER):
    return find_statements(text, role, 0, len(text))


def texts(text, role=Role.USER):
    return [text[found.start : found.end] for found in find(text, role)]


def test_only_the_instruction_is_taken_from_a_message():
    text = "Find out why checkout is slow. Never restart the primary. Thanks!"
    (found,) = find(text)
    assert text[found.start : found.end] == "Never restart the primary."
    assert (found.kind, found.must_keep, found.replaced) == (FactKind.INSTRUCTION, True, ())


@pytest.mark.parametrize("role", [Role.ASSISTANT, Role.TOOL, Role.SUMMARY, Role.OTHER])
def test_other_roles_neither_instruct_nor_correct(role):
    assert find("Never restart the primary. It is db-2, not db-1.", role) == []


def test_a_system_message_instructs_but_does_not_correct():
    found = find("Never give refunds. Scratch that. Use db-2, not db-1.", Role.SYSTEM)
    assert [(each.kind, each.replaced) for each in found] == [(FactKind.INSTRUCTION, ())] * 2


@pytest.mark.parametrize(
    ("text", "withdrawn"),
    [
        ("Actually the order is ORD-2, not ORD-1.", ["ORD-1"]),
        ("It's not ORD-1, it's ORD-2.", ["ORD-1"]),
        ("Not v1.2.3 but v1.2.4.", ["v1.2.3"]),
        ("Spend at most $900, not $1,200.50.", ["$1,200.50"]),
        ("Sorry, I meant a@new.example instead of a@old.example.", ["a@old.example"]),
        ("My mistake: instead of db-1 use db-2.", ["db-1"]),
        ("Scratch that. Use db-2 instead of db-1.", ["db-1"]),
        ("Scratch that, make it Thursday.", []),
        ("Es el PED-2, no el PED-1.", ["el PED-1"]),
        ("Nicht B-1, sondern B-2.", ["B-1"]),
        ("C'est la C-2, pas la C-1.", ["la C-1"]),
        ("O pedido é P-2, não P-1.", ["P-1"]),
        ("订单不是ORD-1，而是ORD-2。", ["ORD-1"]),
        ("注文はORD-1ではなくORD-2です。", ["ORD-1"]),
        ("주문은 ORD-1이 아니라 ORD-2입니다.", ["ORD-1"]),
    ],
)
def test_a_correction_names_what_it_withdraws(text, withdrawn):
    (found,) = find(text)
    assert (found.kind, found.start, found.end) == (FactKind.CORRECTION, 0, len(text))
    assert [text[start:end] for start, end in found.replaced] == withdrawn


@pytest.mark.parametrize(
    "text",
    [
        "I don't know.",
        "Never mind.",
        "Do I always have to pay, or never?",
        "why does it never finish",
        "So the fee must be $75, not $50, right?",
        "I got ORD-1 but not ORD-2.",
        'The banner says "Do not refresh. Never go back."',
        "2026-03-01 10:22:01 lease lost. Do not retry.",
        "Mar  1 10:22:01 web sshd[1]: key must be rotated",
        "TypeError: keys must be strings",
        "```\nNever call this twice.\n```",
        "# never call this twice",
        "> Do not reply to this email.",
        '{"note": "Never restart the primary."}',
        "Ivan Khan, 28243",
        "",
    ],
)
def test_idioms_questions_and_pasted_text_are_no_statements(text):
    assert find(text) == []


def test_an_instruction_after_pasted_code_is_found():
    assert texts("```py\nx = 1  # must be odd\n```\nNever change x.") == ["Never change x."]


@pytest.mark.parametrize(
    "text", ["I'm vegan, what can I eat?", "Could you please always answer in French?"]
)
def test_a_question_may_hold_an_instruction(text):
    assert texts(text) == [text]


@pytest.mark.parametrize("heading", ["House rules:", "Never touch these:"])
def test_a_list_stays_with_its_heading(heading):
    rules = f"{heading}\n- billing\n2. the audit log"
    assert texts(f"Hello.\n{rules}\nWhat is next?") == [rules]


def test_a_long_list_is_kept_whole_in_several_statements():
    items = [f"table number {number}" for number in range(100)]
    found = texts("Never touch these:\n" + "\n".join(f"- {item}" for item in items))
    assert max(map(len, found)) <= MAX_STATEMENT_CHARACTERS
    assert [line.removeprefix("- ") for line in "\n".join(found).splitlines()[1:]] == items


def test_an_endless_sentence_gives_the_piece_with_the_instruction():
    (found,) = texts("we talked for a while, " * 200 + "never restart the primary")
    assert found.endswith("never restart the primary")
    assert len(found) <= MAX_STATEMENT_CHARACTERS


def test_in_a_pasted_document_only_direct_instructions_are_must_keep():
    text = "The parser reads a file. " * 100 + "A header must come first. Never edit the tests."
    assert [found.must_keep for found in find(text)] == [False, True]


@pytest.mark.parametrize(
    "text",
    [
        "Olen allerginen pähkinöille.",
        "Jangan telepon saya malam hari.",
        "ฉันแพ้อาหารทะเล",
        "El recibo va a la dirección de la oficina.",
    ],
)
def test_a_users_short_sentence_in_another_language_gets_budget(text):
    (found,) = find(text)
    assert (found.kind, found.must_keep) == (FactKind.REMARK, False)
    assert find(text, Role.SYSTEM) == []


@pytest.mark.parametrize(
    "retype",
    [
        str.upper,
        lambda text: unicodedata.normalize("NFD", text),
        lambda text: text.replace("'", "’"),
        lambda text: text.replace(" ", "\xa0"),
        lambda text: f"\ufeff{text}\r\n",
        lambda text: f"**{text}**",
    ],
)
@pytest.mark.parametrize("text", ["Don't call me.", "Je préfère l'avion.", "そばが苦手です。"])
def test_how_a_sentence_was_typed_does_not_matter(text, retype):
    assert [found.must_keep for found in find(retype(text))] == [True]


def test_the_development_set_meets_the_targets():
    kept, instructions = MEASURES["kept"].tally(DEVELOPMENT)
    false, negatives = MEASURES["false"].tally(DEVELOPMENT)
    assert kept / instructions >= 0.9
    assert false / negatives <= 0.1


def test_the_shortcut_for_one_line_messages_changes_no_result():
    assert [find(example.text + "\n") for example in DEVELOPMENT] == [
        example.found for example in DEVELOPMENT
    ]


PIECES = st.sampled_from([example.text for example in DEVELOPMENT]) | st.sampled_from(
    ["\n", "\n- ", " ", "Rules:", "```", "Scratch that.", ", not ", "\ud800", "İ", "x" * 390]
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(PIECES | st.text(max_size=5), max_size=12).map("".join), st.text(max_size=9))
def test_statements_are_ordered_bounded_and_inside_the_range(text, margin):
    start, end = len(margin), len(margin) + len(text)
    previous = start
    for found in find_statements(margin + text + margin, Role.USER, start, end):
        assert previous <= found.start < found.end <= end
        assert found.end - found.start <= MAX_STATEMENT_CHARACTERS
        assert all(found.start <= first < last <= found.end for first, last in found.replaced)
        previous = found.end


@pytest.mark.parametrize(
    "unit",
    [
        *'a.,"“「 \n1不はя#-',
        *(
            "a.",
            ". ",
            "1. ",
            "e.g. ",
            "not ",
            ", not a",
            "actually, ",
            "please ",
            "- a\n",
            "Rules:\n",
        ),
        *(
            "no es ",
            "ne pas ",
            "nicht ",
            "não ",
            "不是",
            "ではなく",
            "아니라",
            "é ",
            "a" * 60 + "\n",
        ),
    ],
)
def test_pathological_text_is_read_to_its_end(unit):
    # A pattern that backtracked over this much text would hang the test.
    text = unit * (50_000 // len(unit)) + "\n\nThanks. Never restart the primary."
    assert texts(text)[-1:] == ["Never restart the primary."]
