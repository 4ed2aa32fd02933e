import json
import subprocess
import sys
from pathlib import Path

from benchmarks.compare import (
    fastest,
    prefetch_rows,
    recall_rows,
    scale_rows,
    speed_rows,
    table_rows,
)


def verdicts(rows):
    return [row.verdict for row in rows if row.target]


def timed(ms, peak_mb=110, limits=()):
    return {"logs": {"ms": ms, "limits": limits, "warm_mb": 100, "peak_mb": peak_mb}}


def test_speed_is_judged_against_the_namesake_and_the_limits():
    fast = {"contextsage": timed(100, limits=["mentions"]), "namesake": timed(1000)}
    slow = {"contextsage": timed(101), "namesake": timed(1000)}
    assert verdicts(speed_rows(fast, "logs")) == ["met", "**missed**"]
    assert verdicts(speed_rows(slow, "logs")) == ["**missed**", "met"]
    assert verdicts(speed_rows({"contextsage": timed(1)}, "logs")) == ["not measured", "met"]


def test_each_system_is_given_its_own_best_round():
    rounds = [{"ours": timed(9), "peer": timed(50)}, {"ours": timed(7), "peer": timed(60)}, {}]
    assert fastest(rounds, "logs") == {"ours": timed(7), "peer": timed(50)}


def test_memory_growth_leaves_out_what_the_imports_take():
    small, large = {"contextsage": timed(10)}, {"contextsage": timed(100, peak_mb=300)}
    assert verdicts(scale_rows(small, large, "logs")) == ["met", "**missed**"]


def test_a_table_is_judged_by_its_best_time_and_its_worst_stall():
    def measured(ms, stall_ms):
        return {"csv": {"ms": ms, "stall_ms": stall_ms, "warm_mb": 100, "peak_mb": 350}}

    rounds = [
        {"contextsage": measured(100, 101), "release": measured(400, 900)},
        {"contextsage": measured(150, 20), "release": measured(500, 900)},
    ]
    assert verdicts(table_rows(rounds, "csv")) == ["met", "met", "**missed**"]


def test_prefetching_is_judged_by_the_longest_turn():
    def judge(ms):
        times = {"contextsage": ms, "langchain": 2_000}
        counts = {"compactions": 2, "summary_calls": 2}
        results = {system: {"sync": {"ms": its, **counts}} for system, its in times.items()}
        return verdicts(prefetch_rows(results, "sync"))

    assert (judge(100), judge(101)) == (["met"], ["**missed**"])


def test_without_conversations_recall_is_not_measured():
    assert verdicts(recall_rows({}, [], 1)) == ["not measured"] * 2


def test_a_run_measures_recall_and_refuses_this_project_as_its_own_namesake(tmp_path):
    def turn(number):
        call = {"name": "look_up", "arguments": json.dumps({"order": "ORD-48213"})}
        return [
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": number, "type": "function", "function": call}],
            },
            {"role": "tool", "tool_call_id": number, "content": "shipped"},
        ]

    chat = [{"role": "assistant", "content": "Well."}, {"role": "user", "content": "Go on."}] * 8
    messages = [{"role": "user", "content": "My order is ORD-48213."}, *chat, *turn("1")]
    file = tmp_path / "shop.jsonl"
    file.write_text(json.dumps({"messages": messages}) + "\r\n\r\n", encoding="utf-8-sig")
    arguments = [file, "--only", "recall", "--namesake", sys.executable]
    done = subprocess.run(
        [sys.executable, "-X", "utf8", "-m", "benchmarks.compare", *arguments],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        encoding="utf-8",
    )
    assert "| Recall, shop | 1.000 | – | 0.000 | – | ≥ 0.95 | met |" in done.stdout
    assert "does not have namesake installed" in done.stderr
    assert done.returncode == 1
