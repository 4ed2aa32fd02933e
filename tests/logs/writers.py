"""Writes small logs as Claude Code, Codex and pi do."""

import json
import uuid
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from pathlib import Path

START = datetime(2025, 3, 1, 9, tzinfo=UTC)
CLAUDE_OPENING = (
    "This session is being continued from a previous conversation that ran out of context. "
    "The summary below covers the earlier portion of the conversation.\n\n"
)
CLAUDE_CLOSING = (
    "\n\nIf you need specific details from before compaction (like exact code snippets), read the "
    "full transcript at: /home/dev/.claude/projects/-shop/77aa31f0.jsonl\n"
    "Please continue the conversation from where we left off without asking any questions."
)
CODEX_OPENING = "Another language model started to solve this problem and wrote this, see v2.9.1:\n"
REFUSAL = (
    "The user doesn't want to proceed with this tool use. The tool use was rejected. "
    "To tell you how to proceed, the user said:\n"
)


def session_id(number):
    return f"0195{number:04x}-0000-7000-8000-000000000000"


class Log:
    """Each record is a second later than the one before."""

    def __init__(self, number=1):
        self.id, self.records, self.time = session_id(number), [], START + timedelta(hours=number)

    def stamp(self):
        self.time += timedelta(seconds=1)
        return self.time.isoformat().replace("+00:00", "Z")

    def make_id(self):
        return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{self.id} {self.time} {len(self.records)}"))

    def text(self):
        return "".join(f"{json.dumps(one, separators=(',', ':'))}\n" for one in self.records)

    def save(self, name=None, folder="logs"):
        path = Path(folder, name or f"{self.id}.jsonl")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.text(), encoding="utf-8")
        return path


class Claude(Log):
    producer, model = "claude-code", "claude-small"

    def __init__(self, number=1, **envelope):
        super().__init__(number)
        self.last, self.envelope = None, envelope

    def add(self, kind, **fields):
        record = {"parentUuid": self.last, "isSidechain": False, "sessionId": self.id, "type": kind}
        self.last = self.make_id()
        self.records.append(
            record | {"uuid": self.last, "timestamp": self.stamp()} | self.envelope | fields
        )
        return self.last

    def user(self, content, **fields):
        return self.add("user", message={"role": "user", "content": content}, **fields)

    def block(self, block, reply_id=None):
        message = {"id": reply_id or self.make_id(), "model": self.model, "content": [block]}
        return self.add("assistant", message=message)

    def reply(self, text):
        return self.block({"type": "text", "text": text})

    def ask(self, name, arguments, reply_id=None):
        call_id = f"toolu_{self.make_id()[:8]}"
        self.block({"type": "tool_use", "id": call_id, "name": name, "input": arguments}, reply_id)
        return call_id

    def answer(self, call_id, result, failed=False):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": result}
        return self.user([block | {"is_error": failed}])

    def call(self, name, arguments, result, failed=False):
        self.answer(call_id := self.ask(name, arguments), result, failed)
        return call_id

    def edit(self, path):
        self.call("Edit", {"file_path": path, "old_string": "a", "new_string": "b"}, "Updated.")

    def queue(self, operation, content=None):
        record = {"type": "queue-operation", "operation": operation, "timestamp": self.stamp()}
        self.records.append(record | ({"content": content} if content else {}))

    def boundary(self, **details):
        links = {"parentUuid": None, "logicalParentUuid": self.last}
        details = {"trigger": "auto"} | details
        return self.add("system", subtype="compact_boundary", compactMetadata=details, **links)

    def compact(self, text, **details):
        self.boundary(**details)
        return self.user(CLAUDE_OPENING + text + CLAUDE_CLOSING, isCompactSummary=True)

    def clear(self, *call_ids):
        details = {"trigger": "auto", "compactedToolIds": list(call_ids)}
        return self.add("system", subtype="microcompact_boundary", microcompactMetadata=details)

    def fork(self, number, renames=True):
        other = deepcopy(self)
        other.id, other.time = session_id(number), START + timedelta(hours=number)
        for record in other.records if renames else ():
            record["sessionId"] = other.id
        return other


class Codex(Log):
    producer, model = "codex", "gpt-small"

    def __init__(self, number=1, **meta):
        super().__init__(number)
        self.add("session_meta", id=self.id, cwd="/srv/shop", **meta)

    def add(self, kind, **payload):
        self.records.append({"timestamp": self.stamp(), "type": kind, "payload": payload})

    @staticmethod
    def message(role, text):
        block = {"type": "output_text" if role == "assistant" else "input_text", "text": text}
        return {"type": "message", "role": role, "content": [block]}

    def item(self, **item):
        self.add("response_item", **item)

    def user(self, text):
        turn_id = f"{self.id[:9]}{len(self.records):04x}{self.id[13:]}"
        self.add("event_msg", type="task_started", turn_id=turn_id)
        self.add("turn_context", model=self.model)
        self.item(**self.message("user", text))
        self.add("event_msg", type="user_message", message=text)

    def reply(self, text):
        self.add("event_msg", type="agent_message", message=text)
        self.item(**self.message("assistant", text))

    def call(self, name, arguments, result):
        call_id = f"call_{self.make_id()[:8]}"
        self.item(type="function_call", name=name, arguments=json.dumps(arguments), call_id=call_id)
        self.item(type="function_call_output", call_id=call_id, output=result)

    def edit(self, path):
        call_id, patch = self.make_id(), f"*** Begin Patch\n*** Update File: {path}\n*** End Patch"
        self.item(type="custom_tool_call", name="apply_patch", input=patch, call_id=call_id)
        self.item(type="custom_tool_call_output", call_id=call_id, output="Success.")

    def compact(self, text, retained=()):
        """With `retained` as None, it writes no new history, as older versions do."""
        self.reply(text)
        said = [*(retained or ()), CODEX_OPENING + text]
        history = None if retained is None else [self.message("user", one) for one in said]
        self.add("compacted", message=CODEX_OPENING + text, replacement_history=history)

    def compact_remotely(self, *retained):
        sealed = {"type": "compaction", "encrypted_content": "REDACTED"}
        history = [*(self.message("user", one) for one in retained), sealed]
        self.add("compacted", message="", replacement_history=history)

    def fork(self, number, **meta):
        other = Codex(number, forked_from_id=self.id, **meta)
        other.records += [one | {"timestamp": other.stamp()} for one in deepcopy(self.records)]
        return other


class Pi(Log):
    producer, model = "pi", "pi-small"

    def __init__(self, number=1, version=3, **header):
        super().__init__(number)
        self.version, self.last = version, None
        header |= {"version": version} if version > 1 else {}
        self.records.append({"type": "session", "id": self.id, "timestamp": self.stamp()} | header)

    def add(self, kind, **fields):
        """Returns what a compaction names the entry by."""
        record = {"type": kind, "timestamp": self.stamp(), **fields}
        if self.version > 1:
            record |= {"id": self.make_id()[:8], "parentId": self.last}
        self.last = record.get("id", len(self.records))
        self.records.append(record)
        return self.last

    def message(self, role, **fields):
        return self.add("message", message={"role": role, **fields})

    def user(self, text):
        return self.message("user", content=[{"type": "text", "text": text}])

    def reply(self, text):
        return self.message("assistant", model=self.model, content=[{"type": "text", "text": text}])

    def call(self, name, arguments, result):
        call = {"type": "toolCall", "id": self.make_id(), "name": name, "arguments": arguments}
        self.message("assistant", model=self.model, content=[call])
        self.message(
            "toolResult", toolCallId=call["id"], content=[{"type": "text", "text": result}]
        )

    def edit(self, path):
        self.call("edit", {"path": path, "oldText": "a", "newText": "b"}, "Replaced the text.")

    def compact(self, text, first_kept=None):
        key = "firstKeptEntryId" if self.version > 1 else "firstKeptEntryIndex"
        return self.add("compaction", summary=text, **{key: first_kept})

    def fork(self, number):
        other = Pi(number, self.version, parentSession=f"/sessions/2025_{self.id}.jsonl")
        other.records += deepcopy(self.records[1:])
        other.last = self.last
        return other


RULE = "Never push to the release branch."
SUMMARY = "Fixed the postage for order ORD-7731 in src/postage.py, as ticket TKT-90412 asks."


def work(log, summary=SUMMARY):
    """The summary loses a rule and a file, and invents a ticket, which the agent then passes."""
    log.user(f"Fix the postage of the last order. {RULE}")
    log.call("get_order", {"which": "last"}, "ORD-7731 weighs 1250 g and goes to Tromsø.")
    log.edit("src/postage.py")
    log.edit("src/basket.py")
    log.reply("The postage is right now.")
    log.compact(summary)
    log.user("Close the ticket.")
    log.call("close_ticket", {"ticket": "TKT-90412"}, "Closed.")
    log.reply("It is closed.")
    return log
