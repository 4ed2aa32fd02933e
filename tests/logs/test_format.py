"""Stored digests depend on these messages for ever. docs/logs.md specifies them."""

import pytest

from contextsage.formats.messages import canonical_bytes
from contextsage.sources.logs.catalog import Catalog
from tests.logs.writers import Claude, Codex, Pi

IMAGE = {"type": "image", "data": "AA=="}
REPLY = (
    '["ai",[{"reasoning":"Hm.","type":"reasoning"},{"text":"Wait.","type":"text"}],'
    '[["c1","look",{"at":1}]],null,null,null]'
)
USER = '["human",[{"text":"Look.","type":"text"},{"data":"AA==","type":"image"}],[],null,null,null]'


def write_claude():
    log = Claude()
    log.user([{"type": "text", "text": "Look."}, IMAGE], uuid="u1")
    for block in (
        {"type": "thinking", "thinking": "Hm.", "signature": "x"},
        {"type": "text", "text": "Wait."},
        {"type": "tool_use", "id": "c1", "name": "look", "input": {"at": 1}},
    ):
        log.add("assistant", message={"id": "m", "content": [block]}, uuid=block["type"])
    log.user([{"type": "tool_result", "tool_use_id": "c1", "content": "Seen."}], uuid="u2")
    log.user("Looked.", isCompactSummary=True, uuid="s1")
    return log, ["u1", "thinking", "u2", "s1"]


def write_codex():
    log = Codex()
    log.item(type="message", role="user", content=[{"type": "input_text", "text": "Look."}, IMAGE])
    log.item(type="reasoning", summary=[{"text": "Hm."}], encrypted_content="x")
    log.reply("Wait.")
    log.item(type="function_call", name="look", arguments='{"at": 1}', call_id="c1")
    log.item(type="function_call_output", call_id="c1", output="Seen.")
    log.add("compacted", message="Looked.")
    return log, ["m1", "m2", "m3", "c890bdc7-0e25-1ddf-45ca-22ca47a7105f"]


def write_pi():
    log = Pi()
    log.message("user", content=[{"type": "text", "text": "Look."}, IMAGE])
    blocks = [
        {"type": "thinking", "thinking": "Hm.", "thinkingSignature": "x"},
        {"type": "text", "text": "Wait."},
        {"type": "toolCall", "id": "c1", "name": "look", "arguments": {"at": 1}},
    ]
    log.message("assistant", content=blocks)
    log.message("toolResult", toolCallId="c1", content="Seen.")
    log.compact("Looked.")
    return log, ["m1", "m2", "m3", "f448727c-18f4-45a9-6e23-2977b31b779f"]


@pytest.mark.parametrize("write", [write_claude, write_codex, write_pi])
def test_the_ids_and_the_bytes_of_a_logs_messages_never_change(write):
    log, ids = write()
    held = next(Catalog(log.save()).scan().sessions[log.id].read()).snapshot.held

    assert [one.id for one in held] == ids
    assert [canonical_bytes(one).decode() for one in held] == [
        USER,
        REPLY,
        '["tool","Seen.",[],null,"c1","success"]',
        '["human","Looked.",[],null,null,null]',
    ]
