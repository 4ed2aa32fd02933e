"""Cuts the replaced messages into pieces of evidence, and notes whose words each piece is."""

import json
import re
from collections.abc import Iterator, Sequence

from contextsage.analysis.claims.inventions import Inventions
from contextsage.analysis.facts.index import FactIndex
from contextsage.analysis.facts.secrecy import KnownSecrets
from contextsage.analysis.scan.tokens import find_whole
from contextsage.analysis.state.carried import read_earlier_state
from contextsage.analysis.state.quotes import USER, Quote, find_question
from contextsage.analysis.statements.own_words import find_own_words, find_spoken, subtract
from contextsage.analysis.text.brevity import flatten
from contextsage.analysis.text.sentences import find_sentences, split_sentences
from contextsage.analysis.types import Passage, Span
from contextsage.pipeline.checkers.protocol import EvidencePiece
from contextsage.records import Role
from contextsage.search.words import split_into_pieces

PIECE_CHARACTERS = 300

_LONGEST_CHAT = 600
_TURN = re.compile(r"^([^\W\d][\w .'-]{0,29}+): [^\n]*+", re.MULTILINE)
_FIRST_PHRASE = re.compile(r"[^,.!\n，。]{0,40}")
_POINTS_BACK = re.compile(r"\b(?:proceed|go ahead|confirm|correct)\b", re.IGNORECASE)
_SYNTAX = re.compile(r'[{}\[\]=\\<>|_\t]|":|\w\(|\d:\d\d:|\w/\w+[/.]|::')
# Transcripts and chats have notes such as `[laughs]`.
_ASIDE = re.compile(r"[\[{<][A-Za-z_ ]{2,20}[\]}>]")
_CHARACTERS_PER_SYNTAX = 40


def split_evidence(text: str) -> Iterator[Span]:
    """Cuts a message's text into short pieces that have no space around them."""
    for start, end in split_into_pieces(text, PIECE_CHARACTERS):
        if piece := text[start:end].lstrip():
            yield end - len(piece), start + len(text[start:end].rstrip())


def is_prose(text: str) -> bool:
    """Tells sentences from JSON, tables, logs and code."""
    text = _ASIDE.sub("", text)
    has_words = sum(map(str.isalpha, text)) * 3 > len(text)
    return has_words and len(_SYNTAX.findall(text)) * _CHARACTERS_PER_SYNTAX <= len(text)


def is_users_own(evidence: EvidencePiece) -> bool:
    """Tells whether the user wrote the piece."""
    return evidence.role is Role.USER and not evidence.pasted


class EvidenceReader:
    """Reads the `passages` as pieces, without their secrets and without earlier inventions."""

    def __init__(self, passages: Sequence[Passage]) -> None:
        self._passages = passages
        self._secrets = KnownSecrets()
        self._calls: dict[str | None, str] = {}
        self._secrets.learn(passages)

    def hide_secrets(self, text: str) -> str:
        """Masks the secrets that `text` shows by itself, and those of the passages."""
        return self._secrets.hide(text)

    def read(self) -> Iterator[EvidencePiece]:
        """Yields the pieces in the order of the conversation."""
        inventions, reply = Inventions(), ""
        for passage in self._passages:
            inventions.read(passage)
            if passage.is_recall:
                continue
            if passage.role is Role.SUMMARY:
                parts = self._read_summary(passage)
            else:
                parts = self._read_message(passage, reply)
            for part in parts:
                text = _drop_inventions(self.hide_secrets(part.text), inventions)
                is_document = part.pasted or (part.role is Role.USER and len(text) > _LONGEST_CHAT)
                for start, end in split_evidence(text):
                    # Data within a long message was not typed, though nothing marks it.
                    is_data = is_document and not is_prose(text[start:end])
                    yield EvidencePiece(
                        role=part.role,
                        text=text[start:end],
                        asked="" if start else part.asked,
                        pasted=part.pasted or is_data,
                        in_document=is_document,
                    )
            if passage.role is not Role.SYSTEM:
                is_reply = passage.role is Role.ASSISTANT
                reply = passage.own_text if is_reply else ""

    def _read_message(self, passage: Passage, reply: str) -> Iterator[EvidencePiece]:
        text = passage.text
        spoken = [] if passage.role is Role.SYSTEM else find_spoken(text, passage.sent)
        # A person can answer in a tool's place, and then the call is the question.
        call = self._calls.get(passage.results[0][0], "") if passage.results else ""
        parts = []
        for sent in spoken:
            own = [
                left
                for span in find_own_words(text, sent)
                for left in subtract(text, span, _find_transcript(text, span))
            ]
            for span in own:
                said = text[slice(*span)].strip()
                asked = call[:PIECE_CHARACTERS] or self._find_asked(reply, said)
                parts.append((span, EvidencePiece(role=Role.USER, text=said, asked=asked)))
                reply = ""
            for span in subtract(text, sent, own):
                parts.append(
                    (span, EvidencePiece(role=Role.USER, text=text[slice(*span)], pasted=True))
                )
        for start, end, role in passage.divide():
            role = Role.OTHER if role is Role.USER else role  # what is left is a notice
            for span in subtract(text, (start, end), spoken):
                parts.append((span, EvidencePiece(role=role, text=text[slice(*span)])))
        yield from (part for _, part in sorted(parts, key=lambda one: one[0]))
        for call_id, name, arguments in passage.calls:
            shown = json.dumps(
                self._secrets.hide_fields(arguments), ensure_ascii=False, default=str
            )
            self._calls[call_id] = f"{name}({shown})"
            yield EvidencePiece(role=passage.role, text=self._calls[call_id])

    def _read_summary(self, passage: Passage) -> Iterator[EvidencePiece]:
        """Only its record can vouch for a quote, since the model may have written one too."""
        narrative = passage.mark.narrative if passage.mark else (0, passage.content_end)
        yield EvidencePiece(role=Role.SUMMARY, text=passage.text[slice(*narrative)])
        for line in read_earlier_state([passage], FactIndex()).lines:
            if isinstance(line, Quote) and line.speaker == USER:
                yield EvidencePiece(
                    role=Role.USER, text=line.text, asked=self.hide_secrets(line.question)
                )
            else:
                yield EvidencePiece(role=Role.SUMMARY, text=line.write(3))

    def _find_asked(self, reply: str, answer: str) -> str:
        """Gives the question alone, unless it asks to confirm what comes before it."""
        opening = _FIRST_PHRASE.match(answer)
        reply = self.hide_secrets(reply)
        question = find_question(reply, opening[0] if opening else answer)
        if not _POINTS_BACK.search(question):
            return question
        end = max(reply.rfind("?"), reply.rfind("？")) + 1
        sentences = find_sentences(reply, 0, end)
        starts = (start for start, _ in sentences if end - start <= PIECE_CHARACTERS)
        return flatten(reply[next(starts, end) : end]) or question


def _find_transcript(text: str, span: Span) -> list[Span]:
    """Finds a pasted chat: three lines or more that name their speakers, of whom one returns."""
    turns = list(_TURN.finditer(text, *span))
    is_chat = 1 < len({turn[1] for turn in turns}) < len(turns)
    return [(turns[0].start(), turns[-1].end())] if is_chat else []


def _drop_inventions(text: str, inventions: Inventions) -> str:
    """Leaves out each sentence that holds a value which an earlier summary made up."""
    held = [value for value in inventions if value in text]
    if not held:
        return text
    sentences = split_sentences(text)
    return "\n".join(one for one in sentences if all(find_whole(one, value) < 0 for value in held))
