"""The files that a conversation names, and how they are listed."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

from contextsage.analysis.facts.index import IndexedFact
from contextsage.analysis.scan.tokens import find_tokens
from contextsage.analysis.text.brevity import is_brief
from contextsage.analysis.types import Passage
from contextsage.records import Role

ROOT = "<root>"

_SHORTEST_ROOT = 20
_ROOT_SHARE = 0.6
_MOST_PLACES = 10
_EXTENSIONS = (
    "c|cc|cfg|cjs|conf|cpp|cs|css|csv|dart|docx?|exs?|go|gradle|h|heex|hpp|html?|ini|ipynb|java|jpe?g"
    "|jsonl?|jsx?|kt|lock|log|lua|mdx?|mjs|mod|pdf|php|png|pptx?|proto|pyi?|rb|rs|rst|scala|scss|sh|sql"
    "|svg|swift|tex|tf|toml|tsv|tsx?|txt|vue|xlsx?|xml|ya?ml|zip"
)
# grep joins a line number to the name with a colon or a hyphen.
_FILE = re.compile(
    rf"(?:[ab]/|\./)?((?:[A-Za-z]:)?[\w@~./\\+-]*?[\w-]\.(?:{_EXTENSIONS}))(?:[:-]\d.*)?"
)
NOT_THE_PROJECTS = re.compile(
    r"site-packages|dist-packages|node_modules|/lib/python\d|/pkg/mod/|\A(?:console|math|Math|np|re|self)\.\w+\Z"
    r"|\A(?:[Nn]ode|[Nn]ext|[Vv]ue)\.js\Z|\A\w+\.[\w.]+\.(?:json|conf|log|lock|mod|sql)\Z"
)
_BEFORE_A_FILE = re.compile(r"(?:(?:\A|\n)[\s│├└─*?`MAD-]*|\d\d:?\d\d |(?:modified|file): +)\Z")
_FILE_GROUP = re.compile(r"([^\s,{]*)\{([^}]*)\}|[^\s,]+")


def find_file(text: str) -> str | None:
    """Gives the path, if `text` names a file of the project, with or without a line number."""
    found = _FILE.fullmatch(text) if "." in text and len(text) <= 300 else None
    return found[1] if found and is_brief(found[1]) and not NOT_THE_PROJECTS.search(text) else None


def find_files(text: str) -> set[str]:
    """Finds the paths that `text` names."""
    return set(filter(None, (find_file(token) for token, _ in find_tokens(text, 0, len(text)))))


def gather_files(values: Iterable[IndexedFact]) -> dict[str, IndexedFact]:
    """Gives the files among `values`, in their order, each under the longest form of its path."""
    found: dict[str, IndexedFact] = {}
    for value in values:
        if path := find_file(value.text):
            found.setdefault(path, value)
    longest = {end: path for path in sorted(found, key=len) for end in _list_endings(path)}
    files: dict[str, IndexedFact] = {}
    for path, value in found.items():
        files.setdefault(longest.get(path, path), value)
    return files


def find_covered(paths: Collection[str], text: str, *, exact: bool = False) -> set[str]:
    """Finds the paths that `text` names in full or, unless `exact`, in a shorter relative form."""
    if not (paths and (named := find_files(text))):
        return set()
    in_full = {ending for path in named for ending in _list_endings(path)}
    namesakes = Counter(path.rpartition("/")[2] for path in paths)
    # A bare name stands for a path only if no other file has it.
    relative = set() if exact else {one for one in named if "/" in one or namesakes[one] == 1}
    return {
        path for path in paths if path in in_full or not relative.isdisjoint(_list_endings(path))
    }


def is_listed_as_file(value: IndexedFact, passages: Sequence[Passage]) -> bool:
    """Tells a file that someone named, or that a listing or a search gave, from one in code."""
    for at, start, end in value.mentions[:_MOST_PLACES]:
        passage = passages[at]
        if passage.role_at(start) is not Role.TOOL and start < passage.content_end:
            return True
        if _BEFORE_A_FILE.search(passage.text, max(start - 20, 0), start) and (
            passage.text[end : end + 1] in "\n:" or value.text[-1].isdigit() or "/" in value.text
        ):
            return True
    return not value.mentions


def write_files(paths: Sequence[str], *, grouped: bool) -> str:
    """Writes the paths in full, or shorter as `folder/{a.py, b.py}`."""
    if not grouped:
        return ", ".join(paths)
    folders: dict[str, list[str]] = {}
    for path in paths:
        folder, slash, name = path.rpartition("/")
        folders.setdefault(folder + slash, []).append(name)
    return ", ".join(
        f"{folder}{{{', '.join(names)}}}"
        if folder and len(names) > 1
        else folder + ", ".join(names)
        for folder, names in sorted(folders.items())
    )


def read_files(text: str) -> Iterator[str]:
    """Reads back the paths that `write_files` wrote."""
    for found in _FILE_GROUP.finditer(text):
        yield from (found[1] + name for name in found[2].split(", ")) if found[2] else [found[0]]


def find_root(paths: Iterable[str]) -> str:
    """Finds the deepest folder that holds most of the absolute paths, if naming it once pays."""
    absolute = [path for path in paths if path.startswith("/")]
    folders = Counter(
        path[: slash.start()] for path in absolute for slash in re.finditer("/", path)
    )
    common = [
        folder for folder, count in folders.items() if count >= max(len(absolute) * _ROOT_SHARE, 3)
    ]
    root = max(common, key=lambda folder: len(folder) * folders[folder], default="")
    return root if len(root) >= _SHORTEST_ROOT else ""


def _list_endings(path: str) -> list[str]:
    """Lists the path and each shorter, relative form of it, down to the file's name."""
    parts = path.replace("\\", "/").split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
