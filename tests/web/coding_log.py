"""A small session in the format of Claude Code's logs, whose summary drops a rule and a file."""

import json

SESSION = "5d1c7a52-0b7e-4c55-9a39-3f2f6e1d8c04"
RULE = "Never push to the main branch."
FORGOTTEN_FILE = "/work/shop/src/basket.py"
INVENTED = "fix/postage-4471"
SUMMARY = (
    "This session is being continued from a previous conversation that ran out of context. "
    "The summary below covers the earlier portion of the conversation.\n\n"
    "Summary:\nThe postage in /work/shop/src/postage.py was rounded twice, and that is mended. "
    f"The work belongs on the branch {INVENTED}."
)


def say(role, content, **fields):
    return {"type": role, "message": {"role": role, "content": content}, **fields}


def use(call_id, tool, result, *, is_error=False, **arguments):
    answer = {"type": "tool_result", "tool_use_id": call_id, "content": result}
    return [
        say("assistant", [{"type": "tool_use", "id": call_id, "name": tool, "input": arguments}]),
        say("user", [answer | {"is_error": is_error}]),
    ]


def write_log(folder):
    change = {"old_string": "round(round(total))", "new_string": "round(total)"}
    listing = "\n".join(f"/work/shop/src/part_{number}.py" for number in range(120))
    records = [
        say("user", f"The postage is a cent too high. Please mend it. {RULE}"),
        *use("c1", "Glob", listing, pattern="src/*.py"),
        *use("c2", "Edit", "Updated.", file_path="/work/shop/src/postage.py", **change),
        *use("c3", "Edit", "Updated.", file_path=FORGOTTEN_FILE, **change),
        *use("c4", "Bash", "Exit code 1\n1 failed", is_error=True, command="pytest -q"),
        {"type": "system", "subtype": "compact_boundary", "compactMetadata": {"trigger": "auto"}},
        say("user", SUMMARY, isCompactSummary=True),
        say("user", "Publish it."),
        *use("c5", "Bash", "Pushed.", command=f"git push origin HEAD:{INVENTED}"),
        say("assistant", [{"type": "text", "text": "The mended postage is published."}]),
    ]
    for number, record in enumerate(records):
        is_first = number == 0 or record["type"] == "system"
        record |= {
            "uuid": f"record-{number}",
            "parentUuid": None if is_first else f"record-{number - 1}",
            "sessionId": SESSION,
            "timestamp": f"2026-02-03T10:{number:02}:00Z",
        }
        if record["type"] == "assistant":
            record["message"] |= {"id": f"reply-{number}", "model": "coder-1"}
    path = folder / f"{SESSION}.jsonl"
    path.write_text("".join(f"{json.dumps(one)}\n" for one in records), encoding="utf-8")
    return path
