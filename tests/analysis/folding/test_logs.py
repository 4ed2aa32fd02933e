import json
import re

import pytest

from tests.analysis.folding.texts import (
    clock,
    entry,
    fenced,
    fold,
    folded_lines,
    kinds,
    routine,
    word,
)

LAYOUTS = {
    "iso": "2026-03-01T{clock}.120Z {level} {message}",
    "syslog": "Mar  1 {clock} gate sshd[{pid}]: {message}",
    "rfc 5424": "<34>1 2026-03-01T{clock}Z gate app {pid} - - {message}",
    "journal without times": "gate dockerd[{pid}]: {message}",
    "log4j": "2026-03-01 {clock},120 {level} [pool-1-thread-{pid}] com.shop.Cart: {message}",
    "logback": "{clock}.120 [main] {level} c.s.Cart - {message}",
    "short date": "26/03/01 {clock} {level} storage.Blocks: {message}",
    "digits only": "260301 101500 {pid} {level} dfs.Node: {message}",
    "chromium": "[{pid}:{pid}:0301/101500.120000:{level}:shop/cart.cc:88] {message}",
    "python": "{level}:shop.cart:{message}",
    "android": "03-01 {clock}.120  {pid}  {pid} {letter} Cart: {message}",
    "android brief": "{letter}/Cart( {pid}): {message}",
    "kubernetes": "{letter}0301 {clock}.120000    {pid} cart.go:88] {message}",
    "container runtime": "2026-03-01T{clock}.120000000Z stdout F {message}",
    "compose": "cart-1  | 2026-03-01 {clock} {level} {message}",
    "json lines": '{{"time":"2026-03-01T{clock}Z","level":"{level}","msg":"{message}"}}',
    "logfmt": 'time=2026-03-01T{clock}Z level={level} msg="{message}"',
    "apache": "[Sun Mar 01 {clock} 2026] [{level}] {message}",
    "kernel": "[ {pid}.120000] {message}",
    "epoch": "- 177235{pid} node-{pid} {message}",
    "audit": "type=SYSCALL msg=audit(1772350000.120:{pid}): {message}",
    "pipes": "20260301-{clock}:120|Cart|{pid}|{message}",
    "colours": "\x1b[90m{clock}\x1b[0m \x1b[32m{level}\x1b[0m {message}",
}
PYTHON_TRACE = """Traceback (most recent call last):
  File "cart.py", line {line}, in total
    return prices[item]
KeyError: 'pear'"""
JAVA_TRACE = """java.lang.IllegalStateException: no price
\tat com.shop.Cart.total(Cart.java:{line})
\tat com.shop.Main.run(Main.java:9)
Caused by: java.io.IOException: closed
\t... 2 more"""
NODE_TRACE = """TypeError: price is undefined
    at total (/app/cart.js:{line}:7)
    at /app/main.js:9:3"""
GO_TRACE = """panic: no price

goroutine 1 [running]:
main.total(0x1)
\t/app/cart.go:{line} +0x1d"""


def laid_out(layout, at, message, level="INFO"):
    fields = {"clock": clock(at), "pid": 1000 + at, "level": level, "letter": level[0]}
    return LAYOUTS[layout].format(message=message, **fields)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_folds_to_a_line_and_a_marker_for_each_interleaved_template(layout):
    messages = ["served cart {} from cache", "lease {} renewed", "queue depth is {}"]
    lines = [laid_out(layout, at, messages[at % 3].format(at)) for at in range(300)]
    lines.insert(150, laid_out(layout, 150, "payment failed for TX-991", "ERROR"))
    folded = fold("\n".join(lines))
    plain = [re.sub(r"\x1b\[\d+m", "", line) for line in lines]
    kept = folded.text.split("\n")
    assert kinds(folded) == ["log"]
    assert kept[::2] == [*plain[:3], plain[150]]
    assert all("+99 similar" in marker for marker in kept[1::2])


def test_a_marker_gives_the_count_and_the_lines_in_the_message():
    lines = ["Here is the log.", *routine(20), entry(20, "flushed"), *routine(20, 21)]
    assert folded_lines(lines) == [*lines[:2], "[+39 similar at lines 3-21,23-42]", lines[21]]


def test_scattered_lines_are_given_from_the_first_to_the_last():
    lines = [entry(at, ["ping", "pong"][at % 2]) for at in range(100)]
    assert folded_lines(lines)[1::2] == [
        "[+49 similar among lines 3-99]",
        "[+49 similar among lines 4-100]",
    ]


def test_json_lines_stay_json_lines():
    lines = [laid_out("json lines", at, f"tick {at}") for at in range(50)]
    assert list(map(json.loads, folded_lines(lines))) == [
        json.loads(lines[0]),
        {"_omitted": "+49 similar at lines 2-50"},
    ]


@pytest.mark.parametrize("policy", ["balanced", "maximum_compression"])
def test_errors_that_differ_in_a_word_all_stay(policy):
    errors = [entry(at, f"the disk {word(at)} is not mounted", "ERROR") for at in range(200)]
    assert folded_lines([*routine(50), *errors], policy)[2:] == errors


def test_the_marker_of_a_repeated_error_names_its_values():
    errors = [entry(at, f"pool exhausted for TX-{990 + at}", "ERROR") for at in range(3)]
    assert folded_lines([*routine(50), *errors])[2:] == [
        errors[0],
        "[+2 similar at lines 52-53, with TX-991, TX-992]",
    ]


def test_of_too_many_values_a_marker_names_the_codes_before_the_ids():
    codes = ["E100"] * 98 + ["E200", "E300"]
    lines = [entry(at, f"job J-{at} ended with {code}", "ERROR") for at, code in enumerate(codes)]
    assert folded_lines(lines)[1].endswith("with E200, E300, J-1, J-2, J-3, …]")


def test_the_marker_of_a_short_log_names_every_value():
    lines = [f"2026-03-0{day} paid the invoice INV-{day} of ${day}9.50" for day in range(1, 5)]
    assert folded_lines(lines)[1].endswith("with INV-2, 29.50, INV-3, 39.50, INV-4, 49.50]")


@pytest.mark.parametrize("policy", ["balanced", "maximum_compression"])
def test_status_codes_tell_requests_apart(policy):
    statuses = [200, 201, 204, 301, 302, 304, 401, 404, 503]
    lines = [
        f'10.0.0.{at} - ann [01/Mar/2026:{clock(at)} +0000] "GET /cart HTTP/1.1" {status} {at}'
        for at, status in enumerate(statuses * 10)
    ]
    assert folded_lines(lines, policy)[::2] == lines[: len(statuses)]


def test_a_count_of_errors_that_is_not_zero_is_another_event():
    lines = [entry(at, f"checked 90 rows, {3 * (at == 40)} errors") for at in range(80)]
    assert folded_lines(lines)[::2] == [lines[0], lines[40]]


@pytest.mark.parametrize("trace", [PYTHON_TRACE, JAVA_TRACE, NODE_TRACE, GO_TRACE])
def test_each_distinct_stack_trace_stays_whole_and_once(trace):
    usual, rare = (trace.format(line=line) for line in (41, 77))
    lines = []
    for at, one in enumerate([usual, usual, rare, usual, usual]):
        lines += [*routine(10, at * 10), entry(at, "request aborted", "ERROR"), one]
    text = fold("\n".join(lines)).text
    assert (text.count(usual), text.count(rare)) == (1, 1)
    assert f"{usual}\n[+3 similar" in text


@pytest.mark.parametrize(
    "line",
    [
        lambda at: entry(at, f"session opened for user {word(at)}"),
        lambda at: entry(at, f"reading /srv/{word(at)}/index"),
        lambda at: f"Mar  1 {clock(at)} {word(at)} cron: job started",
        lambda at: f"2026-03-01 {clock(at)} unpacked {word(at)}",
        lambda at: f'{{"level":"info","msg":"session opened","user":"{word(at)}"}}',
    ],
    ids=["word", "path", "host", "terse", "compact json"],
)
def test_in_a_long_log_a_word_that_keeps_changing_is_a_variable(line):
    first, marker = folded_lines(map(line, range(300)))
    assert first == line(0)
    assert "+299 similar" in marker
    assert word(1) in marker


def test_a_log_that_is_small_already_keeps_every_wording():
    states = ["starting", "ready", "draining", "paused", "stopped", "killed", "gone"]
    lines = [entry(at, f"the cart service is {state}") for at, state in enumerate(states)]
    assert folded_lines([*routine(500), *lines])[2:] == lines
    tight = folded_lines([*routine(500), *lines], "maximum_compression")
    assert tight[-1].endswith("with ready, draining, paused, …]")


def test_progress_without_times_folds_with_its_blank_lines():
    lines = [f"Epoch {at} loss {at / 7:.3f}\n" for at in range(100)]
    assert folded_lines(lines) == ["Epoch 0 loss 0.000", "", "[+99 similar at lines 3-199]", ""]


def test_a_sentence_between_two_logs_belongs_to_neither():
    text = "\n".join([*routine(40), "Never restart the primary.", *routine(40)])
    folded = fold(text)
    assert [unit.kind for unit in folded.units] == ["log", "text", "log"]
    assert "]\nNever restart the primary.\n" in folded.text


@pytest.mark.parametrize("language", ["", "text", "log", "console", "bash"])
def test_a_fenced_log_folds(language):
    text = fenced(language, "\n".join(routine(40)))
    assert fold(text).text == fenced(language, f"{routine(1)[0]}\n[+39 similar at lines 3-41]")
