"""Says in an auditor's words what the store's codes mean. The explorer and the report share it."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

Tone = Literal["good", "warn", "bad", "plain"]


class Phrase(NamedTuple):
    """Holds the few words of a badge, its colour, and a sentence that explains them."""

    words: str
    tone: Tone = "plain"
    meaning: str = ""


class Phrases(dict[str, Phrase]):
    """Has a phrase for each code, also for one that a later release wrote."""

    def __missing__(self, code: str) -> Phrase:
        return Phrase(str(code), "warn", "This version of ContextSage does not know this code.")


def count(number: int, noun: str) -> str:
    """Gives a number with its noun, as in "1 summary" and "1,200 summaries"."""
    plural = f"{noun[:-1]}ies" if noun.endswith("ry") else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"


def pass_on(reason: str | None) -> str:
    """Marks a reason that is in the API's terms as one that the auditor need not understand."""
    return f"To pass on to an engineer: “{reason}”" if reason else ""


KINDS = Phrases(
    summary=Phrase("Summary", meaning="A shorter text that the agent read in place of messages."),
    fold=Phrase("Shortening", meaning="One long message was shortened, without a model."),
    trim=Phrase("Removal", meaning="Messages were removed, and no summary was made of them."),
    extraction=Phrase("Extract", meaning="A model copied details out. No message was replaced."),
)

FATES = Phrases(
    summarized=Phrase("Kept", "good", "The summary has it."),
    restated=Phrase("Added back", "good", "The model left it out, and ContextSage added it back."),
    held=Phrase("Kept", "good", "It was no longer tracked, but the summary's text still has it."),
    dropped=Phrase("Dropped", "warn", "What replaced its messages lacks these exact words."),
    named=Phrase("Kept in part", "plain", "The summary has the file's name, but not its folder."),
    unsourced=Phrase("Made up", "bad", "The summary has it, and no earlier message does."),
    unknown=Phrase("Cannot tell", "plain", "The summary cannot be read, so nobody can say."),
    untracked=Phrase("Not recorded", "plain", "Only the summary's text could show if it was kept."),
)

FACT_KINDS = Phrases(
    value=Phrase("Value"),
    secret=Phrase("Secret"),
    instruction=Phrase("Instruction"),
    correction=Phrase("Correction"),
    remark=Phrase("Remark"),
    conflict=Phrase("Value that changed"),
)

FINDINGS = Phrases(
    identifier=Phrase("Made-up name or ID", "bad", "No earlier message has it."),
    date=Phrase("Made-up date or time", "bad", "No earlier message has it, in any spelling."),
    amount=Phrase("Made-up amount", "bad", "No earlier message has it, nor amounts that give it."),
    owner=Phrase("Mixed-up value", "bad", "The tools' results put it with another record."),
    outcome=Phrase("Wrong outcome", "bad", "The tool calls ended otherwise."),
    claim=Phrase("Contradicted", "bad", "A checker found it at odds with the conversation."),
    consent=Phrase("Not what the user said", "bad", "A checker found it at odds with their words."),
)

VERDICTS = Phrases(
    flagged=Phrase("Made up or wrong", "bad", "Something in it has no source, or is shown wrong."),
    unconfirmed=Phrase("Not confirmed", "plain", "Nothing was found for it or against it."),
    supported=Phrase("Has a source", "good", "Earlier messages share its words. That is no proof."),
)

OUTCOMES = Phrases(
    ok=Phrase("Ran", meaning="The tool ran, and reported no error."),
    failed=Phrase("Failed", "warn", "The tool reported an error."),
    nothing_found=Phrase("Found nothing", meaning="The tool ran, and found nothing."),
    preview=Phrase("Preview only", meaning="It was a dry run, which changed nothing."),
    blocked=Phrase("Blocked", "warn", "It passed a made-up value, so it was not run."),
    refused=Phrase("Refused", "warn", "A person rejected it, so it was not run."),
    edited=Phrase(
        "Edited first", "warn", "A person changed it. The next call is the one that ran."
    ),
    answered=Phrase("Answered", meaning="A person gave the result."),
    no_result=Phrase("No result", "warn", "No result was saved, so it may or may not have run."),
)

SPEAKERS = Phrases(
    user=Phrase("User", meaning="the user"),
    assistant=Phrase("Agent", meaning="the agent"),
    agent=Phrase("Agent", meaning="the agent"),
    tool=Phrase("Tool result", meaning="a tool"),
    system=Phrase("System instructions", meaning="the system"),
    notice=Phrase("Notice from the software", meaning="the software"),
    summary=Phrase("Summary", meaning="a summary"),
    other=Phrase("Other", meaning="another party"),
)

PROBLEMS = Phrases(
    changed=Phrase("A record was changed since it was recorded", "bad"),
    broken_chain=Phrase("A record was removed, inserted or moved", "bad"),
    head_mismatch=Phrase("Records that the heads file names are gone", "bad"),
    unrecorded=Phrase("A summary has no record: it was deleted, or never written", "bad"),
    altered=Phrase("A message was changed since it was recorded", "bad"),
    unsealed=Phrase("A record was made or changed with a retired key", "bad"),
    unchecked=Phrase("A later release wrote a record, and only that one can check it", "warn"),
    no_effect=Phrase("A summary was recorded, but the agent may never have received it", "warn"),
    unavailable=Phrase("Some messages are gone, and could not be checked", "warn"),
)

LIMITS: Mapping[str, str] = {
    "missing_sources": "Some earlier messages are missing, so made-up values were not looked for",
    "summary_unreadable": "The summary cannot be read, so nobody can say what it kept or made up",
    "findings": "Not all of the summary was examined",
    "mentions": "There were too many values to record them all",
    "message_size": "A message was too long to be read whole",
    "json_depth": "Some data was nested too deeply to be read",
    "code_size": "Some source code was too long to be shortened",
    "summary_chunks": "The summary's model was not shown all of the messages",
    "request_size": "The user's latest request was too long to be quoted whole",
    "summary_record": "What an earlier summary had to keep could not be read",
    "summary_cut_off": "A reply of the summary's model ended early, and was not used",
    "summary_refused": "The summary's model refused to answer",
    "summary_size": "The summary was too long, and was cut",
}

GLOSSARY: Mapping[str, str] = {
    "Conversation": "All that passed between a user, an AI agent and its tools. "
    "Engineers call it a thread.",
    "Summary": "An agent can read only so much at once, so its older messages are replaced by a "
    "summary. From then on it knows only what the summary says. Engineers call that a compaction. "
    "Summaries are numbered in order, which they call the generation.",
    "Branch": "A conversation can be rewound and continued differently, and an agent can hand work "
    "to a helper. A letter after a summary's number, as in 2B, marks such a separate line.",
    "Shortening": KINDS["fold"].meaning + " Engineers call it a fold.",
    "Removal": KINDS["trim"].meaning + " Engineers call it trimming.",
    "Value": "An ID, a name, a file, a date or an amount in a message. Instructions are followed "
    "in the same way.",
    "Key value": "A value that a summary should keep, because the user gave it, the agent changed "
    "something with it, or an error named it. Engineers call it must-keep. A file that the agent "
    "edited is none, but a summary's page says whether it was dropped.",
    "Made up": "A summary has it, and no earlier message does. It may be true, but nothing in the "
    "conversation shows that.",
    "Dropped": "A message had it, and the summary does not have those exact words. Most dropped "
    "values are details that were no longer needed, and an instruction may have been reworded.",
    "Kept": "The summary has it. “Added back” means that the summary's model left it out and "
    "ContextSage put it back, so nothing was lost.",
    "Checker": "A second model or program that the agent's operator can set to compare each "
    "statement of a summary with the messages.",
    "Call": "The agent used a tool, to look something up or to change something.",
    "Record": "What ContextSage wrote down about one summary. It holds none of the conversation's "
    "words, only fingerprints of them, and is sealed together with the record before it.",
    "Changed since it was recorded": "A record no longer matches its seal, or a message no longer "
    "matches its fingerprint.",
    "Heads file": "A list of each conversation's latest record, saved earlier and kept elsewhere. "
    "Seals alone cannot show that the latest records were deleted, and this file can.",
    "Producer": "The software that made a summary.",
    "Label": "A name and a value that the agent's operator gave to a record, such as its tenant.",
    "Token": "The unit in which a model's input is measured: about three quarters of a word.",
}
