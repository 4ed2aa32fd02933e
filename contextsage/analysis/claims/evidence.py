"""Holds all that a summary may draw on."""

from collections.abc import Container, Sequence

from contextsage._util.cached import cached_property
from contextsage.analysis.calls.call import Call
from contextsage.analysis.claims.inventions import Inventions
from contextsage.analysis.facts.secrecy import KnownSecrets
from contextsage.analysis.scan.amounts import read_numbers
from contextsage.analysis.scan.tokens import blank_escapes, blank_random_ids
from contextsage.analysis.text.sentences import find_sentences
from contextsage.analysis.types import Passage
from contextsage.records import Role


def make_plain(text: str) -> str:
    """Takes out escapes and non-breaking hyphens, and keeps every other character in its place."""
    return blank_escapes(text).replace("\N{NON-BREAKING HYPHEN}", "-")


class Evidence:
    """Each view of the messages is worked out only when a rule first needs it.

    Attributes:
        replaced: The passages that the summary stands for.
        kept: The rest of the history. A value in it is no invention either.
        keys: The normalized facts of `replaced`.
        calls: The calls of `replaced`.
        earlier_calls: The lines in which an earlier summary logged its calls.
        inventions: What earlier summaries made up, and nobody has given since.
        secrets: The secrets of the conversation. No finding is made about one.
    """

    def __init__(
        self,
        replaced: Sequence[Passage],
        kept: Sequence[Passage],
        keys: Container[str],
        calls: Sequence[Call],
        earlier_calls: Sequence[str],
        standing: Inventions,
        secrets: KnownSecrets,
    ) -> None:
        self.secrets = secrets
        self.replaced, self.kept, self.keys = replaced, kept, keys
        self.calls, self.earlier_calls = calls, earlier_calls
        self.inventions = Inventions(standing, standing.written)
        for passage in kept:
            self.inventions.read(passage)

    @cached_property
    def text(self) -> str:
        """This is all the text, with the model's reasoning and the names of tools and calls."""
        parts = (
            part
            for passage in (*self.replaced, *self.kept)
            for part in (passage.text, passage.reasoning, *passage.names)
        )
        return make_plain("\n".join(filter(None, parts)))

    @cached_property
    def text_without_ids(self) -> str:
        """Amounts and dates are read from this, which lacks the names and the random IDs."""
        parts = (part for one in (*self.replaced, *self.kept) for part in (one.text, one.reasoning))
        return blank_random_ids(make_plain("\n".join(filter(None, parts))))

    @cached_property
    def numbers(self) -> set[int]:
        """These are all the numbers in the text, as hundredths."""
        return read_numbers(self.text_without_ids, is_blanked=True)

    @cached_property
    def prose(self) -> list[tuple[Passage, Role, str]]:
        """These are the sentences of all the messages that are not read as records.

        Each has its passage, and the role whose words it is.
        """
        as_records = {call.result_at for call in self.calls if call.records is not None}
        passages = [one for at, one in enumerate(self.replaced) if at not in as_records]
        return [
            (passage, role, passage.text[start:end])
            for passage in (*passages, *self.kept)
            for first, last, role in passage.divide()
            for start, end in find_sentences(passage.text, first, last)
        ]
