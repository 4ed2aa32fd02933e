"""Runs the real Redis savers on a server that is imitated in memory.

The savers need the RediSearch and RedisJSON modules, which neither Debian nor conda-forge ships in
a version that they accept. So the savers' own code runs, and only their client is ours.
"""

import json
import re
from functools import partial

from redis import ResponseError
from redis.commands.search.document import Document
from redis.commands.search.result import Result

_TAG_FILTER = re.compile(r"@(\w+):\{((?:\\.|[^\\}])*)\}")


class Keys:
    """Answers the commands that the savers send, from a dict. A document is kept as its JSON."""

    max_search_results = 10_000

    def __init__(self):
        self.values = {}

    def get(self, key):
        return self.values.get(key)

    def set(self, key, value):
        self.values[key] = value

    def delete(self, *keys):
        return sum(self.values.pop(key, None) is not None for key in keys)

    def exists(self, key):
        return key in self.values

    def zadd(self, key, scores):
        self.values[key] = {**self.values.get(key, {}), **scores}

    def zcard(self, key):
        return len(self.values.get(key, ()))

    def zrange(self, key, *_):
        scores = self.values.get(key, {})
        return sorted(scores, key=lambda member: (scores[member], member))

    def json_get(self, key, path=None):
        document = json.loads(self.values.get(key, "null"))
        if document is None or path is None:
            return document
        for name in path.split(".")[1:]:
            document = document[name]
        return [document]

    def json_set(self, key, path, value, nx=False):
        if path != "$":
            self.json_merge(key, "$", {path.removeprefix("$."): value})
        elif not (nx and key in self.values):
            self.values[key] = json.dumps(value)

    def json_merge(self, key, path, fields):
        self.json_set(key, path, {**(self.json_get(key) or {}), **fields})

    def create(self, prefix, **_):
        """An index needs no building, since a search reads every document."""

    def load(self, prefix, documents, keys, ttl=None):
        for key, document in zip(keys, documents, strict=True):
            self.json_set(key, "$", document)

    def search(self, prefix, query):
        """Matches tags whatever their case, and refuses a long list, as RediSearch does."""
        if query._num > self.max_search_results:
            raise ResponseError(f"LIMIT exceeds maximum of {self.max_search_results}")
        wanted = {
            name: re.sub(r"\\(.)", r"\1", "\0".join(re.split(r"(?<!\\)\|", tags.lower())))
            for name, tags in _TAG_FILTER.findall(query.query_string())
        }
        keys = [key for key in list(self.values) if key.startswith(f"{prefix}:")]
        found = [
            (key, one)
            for key, one in zip(keys, map(self.json_get, keys), strict=True)
            if all(str(one.get(name)).lower() in tags.split("\0") for name, tags in wanted.items())
        ]
        found.sort(key=lambda item: item[1].get("checkpoint_id", ""), reverse=True)
        result = Result([len(found)], hascontent=True)
        result.docs = [_project(*item, query._return_fields) for item in found[: query._num]]
        return result


def _project(key, document, fields):
    values = {name: document.get(name.removeprefix("$.")) for name in fields}
    texts = {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in values.items()
        if value is not None
    }
    return Document(key, **texts)


class _Commands:
    """Has a method for each command, which hands the call to `send`."""

    def __init__(self, keys, send, family="", *arguments):
        self._keys, self._send, self._family, self._arguments = keys, send, family, arguments

    def __getattr__(self, name):
        command = getattr(self._keys, self._family + name)
        return lambda *args, **options: self._send(
            partial(command, *self._arguments, *args, **options)
        )

    def json(self):
        return _Commands(self._keys, self._send, "json_")

    def pipeline(self, transaction=True):
        return _Pipeline(self._keys, self._send)


class _Pipeline(_Commands):
    def __init__(self, keys, send):
        self._queue, self._flush = [], send
        super().__init__(keys, self._queue.append)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._queue.clear()

    def execute(self, raise_on_error=True):
        calls, self._queue[:] = list(self._queue), []
        return self._flush(lambda: [call() for call in calls])


def _call(call):
    return call()


async def _acall(call):
    return call()


def on_stand_in(kind):
    """Makes a saver of one of the four Redis classes. Its `keys` are the imitated server."""
    keys, send = Keys(), _acall if kind.__name__.startswith("Async") else _call

    class OnStandIn(kind):
        def configure_client(self, **_):
            self.keys, self._redis = keys, _Commands(keys, send)

        def create_indexes(self):
            self.checkpoints_index = _Commands(keys, send, "", self._checkpoint_prefix)
            self.checkpoint_writes_index = _Commands(keys, send, "", self._checkpoint_write_prefix)

    return OnStandIn("redis://127.0.0.1")
