"""Builders of the texts that the folding tests share."""

import json

from contextsage.analysis.folding.fold import TextFolder


def fold(text, policy="balanced", **options):
    return TextFolder(policy, **options).fold(text)


def folded_lines(lines, policy="balanced"):
    return fold("\n".join(lines), policy).text.split("\n")


def kinds(folded):
    return [unit.kind.value for unit in folded.units if unit.kind != "text"]


def clock(second):
    return f"{second // 3600 % 24:02d}:{second // 60 % 60:02d}:{second % 60:02d}"


def entry(second, message, level="INFO"):
    return f"2026-03-01T{clock(second)}Z {level} {message}"


def routine(count, start=0):
    return [entry(at, f"batch {at} done in {at % 90} ms") for at in range(start, start + count)]


def word(number):
    """A different word for each number, with no digit in it."""
    return "".join("ghkmnprstw"[int(digit)] + "o" for digit in str(number))


def orders(count):
    return [
        {"id": f"ORD-{1000 + at}", "status": "queued", "total": 20 + at % 9} for at in range(count)
    ]


def orders_json(count):
    return json.dumps(orders(count))


def functions(count):
    return "\n".join(
        f"def step_{at}(rows, limit={at}):\n"
        f"    kept = [row for row in rows if row.size < limit]\n"
        f"    kept.sort()\n"
        f"    return kept\n"
        for at in range(count)
    )


def fenced(language, text):
    return f"```{language}\n{text}\n```"
