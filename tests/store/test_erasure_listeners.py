"""What the caches of this process are told of its erasures."""

import gc
import weakref
from datetime import timedelta

import pytest

from contextsage._util.erasure_listeners import listen_for_erasures

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


class Listener:
    def __init__(self, store):
        self.store, self.heard = store, []
        listen_for_erasures(self)

    def drop_thread(self, thread_id):
        self.heard.append((thread_id, len(self.store.history(thread_id))))


def test_listeners_hear_of_each_thread_once_it_is_erased(filled):
    listener = Listener(filled)
    filled.prune(timedelta(0), dry_run=True)
    filled.scoped(tenant="another").forget("t")
    assert listener.heard == []

    filled.forget("t")
    filled.prune(timedelta(0))

    assert listener.heard == [("t", 0), ("u", 0)]


def test_listeners_hear_of_a_thread_that_has_no_records(empty):
    listener = Listener(empty)
    empty.forget(7)
    assert listener.heard == [("7", 0)]


def test_listening_keeps_nothing_alive(empty):
    listener = weakref.ref(Listener(empty))
    gc.collect()
    assert listener() is None
