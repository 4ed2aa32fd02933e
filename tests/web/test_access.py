"""Nobody gets in without leave, and nobody gets more than their scope."""

import logging
import re

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse
from starlette.routing import Mount

from contextsage import ConfigurationError, Recovery
from contextsage.web import create_app
from contextsage.web.app import VIEWS
from contextsage.web.gate import TokenGate
from tests.recovery.agents import Chat
from tests.shop import file_a_return
from tests.store.builders import all_rows, entry, record
from tests.support import call
from tests.web.serving import Reader, running, text_of


def by_header(request):
    return {"tenant": request.headers["tenant"]}


def as_tenant(client, tenant):
    client.headers["tenant"] = tenant
    return client


@pytest.fixture
def tenants(store):
    """Both have the same order. All that is the other tenant's alone has "zebra" in it."""
    saver = InMemorySaver()
    file_a_return(store.scoped(tenant="acme"), saver=saver)
    other = Chat(store.scoped(tenant="zebra-corp", team="zebra-team"), saver)
    said = HumanMessage("Never tell zebras of #W4417230 or ZEBRA-5150.", id="zebra-message")
    other.tell(said, thread_id="zebra-1", summary="It was approved under ZEBRA-9999.")
    other.script(call("z", "zebra_tool", ticket="ZEBRA-9999"), "Done.")
    other.agent.invoke({"messages": ["Go."]}, {"configurable": {"thread_id": "zebra-1"}})
    foreign = {"labels": {"tenant": "zebra-corp"}, "model": "zebra-model", "producer": "zebra-app"}
    record(store, entry("zebra-summary", "zebra-2", **foreign))
    return Recovery(store, saver)


def test_one_tenants_auditor_gets_nothing_of_anothers_from_any_route(
    explore, store, tenants, lasting_cache
):
    client = explore(tenants, authorize=by_header, heads=store.heads())
    theirs = as_tenant(client, "zebra-corp").crawl()  # which also fills the cache
    searches = [client.search(one, id="zebra-1").url for one in ("zebras", "ZEBRA-5150")]
    searches += [client.search(one).url for one in ("zebras", "ZEBRA-5150")]
    assert all("zebra" in client.read(one).lower() for one in searches)
    asked = [*theirs, *map(str, searches)]
    asked += [f"/{path}?id=zebra-1" if "thread" in path else f"/{path}" for path in VIEWS]
    # Their summaries, values and messages, under a thread that the other auditor does have.
    asked += [one.replace("id=zebra-1", "id=return-1") for one in asked if "id=zebra-1" in one]
    ours = as_tenant(client, "acme").crawl()

    for address, response in [*ours.items(), *((one, client.open(one)) for one in asked)]:
        if not re.search("label=|model=", address):  # a filter's form repeats what was asked
            assert "zebra" not in response.text.lower(), address
        if "id=zebra" in address:
            assert response.status_code == 404, address
    for filters in ({"label": "tenant=zebra-corp"}, {"model": "zebra-model"}):
        assert "0 summaries in 0 conversations" in client.read("/", **filters)
    assert "zebra" not in client.search("#W4417230").text.lower()
    for words in ("ZEBRA-5150", "zebras", "zebra-1", "zebra-summary"):
        assert "No record has that" in text_of(found := client.search(words))
        assert "/thread" not in found.text
    assert "2 summaries in 1 conversation" in client.read("/")


def test_anothers_thread_looks_like_one_that_never_was(explore, tenants):
    client = as_tenant(explore(tenants, authorize=by_header), "acme")
    assert client.open("thread", id="zebra-1").text == client.open("thread", id="nobody").text


def test_a_thread_that_a_second_tenant_takes_up_leaves_the_cached_pages(
    explore, store, tenants, lasting_cache, monkeypatch
):
    client = as_tenant(explore(tenants, authorize=by_header), "acme")
    assert "gift_card_7100999" in client.read("/") and client.read("thread", id="return-1")
    monkeypatch.setattr("contextsage.web.cache.PATIENCE_SECONDS", 0)  # old results are shown
    record(store, entry("late", "return-1", labels={"tenant": "zebra-corp"}))
    assert "return-1" not in client.get("/").text
    assert client.open("thread", id="return-1").status_code == 404


async def refuse_later(_):
    return None


def refuse_by_raising(_):
    raise HTTPException(401)


@pytest.mark.parametrize(
    ("authorize", "status"),
    [
        (lambda _: None, 403),
        (lambda _: False, 403),
        (lambda _: True, 403),
        (lambda _: {"tenant": None}, 403),
        (refuse_later, 403),
        (refuse_by_raising, 401),
        (lambda _: RedirectResponse("/login"), 307),
    ],
)
def test_a_refusal_holds_on_every_route(explore, store, authorize, status):
    client = explore(file_a_return(store), authorize=authorize)
    for path in [*VIEWS, "nowhere"]:
        for method in ("GET", "POST"):
            response = client.request(method, f"/{path}?id=return-1", follow_redirects=False)
            assert response.status_code == status and "<main" not in response.text


def test_it_mounts_under_a_path_and_every_link_works_there(store):
    async def authorize(_):
        return {}

    explorer = create_app(store, file_a_return(store), authorize=authorize)
    before = all_rows(f"sqlite:///{store.location}")
    with running(Starlette(routes=[Mount("/audit", explorer)])) as address:  # noqa: SIM117
        with Reader(f"{address}/audit/") as client:
            pages = client.crawl()
            assert client.search("desk lamp", id="return-1").url.path == "/audit/search"
            assert client.post("integrity").url.path == "/audit/integrity"

    assert len(pages) > 40 and all(one.startswith("/audit/") for one in pages)
    assert all_rows(f"sqlite:///{store.location}") == before
    for response in pages.values():
        assert (response.status_code, response.headers["cache-control"]) == (200, "no-store")
        policy = response.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy


def test_no_words_of_a_conversation_reach_an_address_a_title_or_a_log(explore, store, caplog):
    caplog.set_level(logging.INFO)
    client = explore(file_a_return(store))
    pages = [*client.crawl().values(), client.search("W4417230"), client.search("desk lamp")]
    pages.append(client.search("desk lamp", id="return-1"))
    titles = [re.search("<title>(.*?)</title>", one.text)[1] for one in pages]
    logged = [one.getMessage() for one in caplog.records if one.name == "uvicorn.access"]

    assert len(logged) >= len(pages) and "desk lamp" in text_of(pages[-1])
    assert not re.search("W4417230|gift_card|desk.lamp|return_items", f"{titles}{caplog.text}")


def test_an_unexpected_errors_text_is_neither_shown_nor_logged(explore, store, caplog, monkeypatch):
    client = explore(file_a_return(store))
    monkeypatch.setattr("contextsage.web.views.thread.outline", lambda one: int("a private word"))
    response = client.open("thread", id="return-1")
    assert response.status_code == 500 and "ValueError" in response.text
    assert "ValueError" in caplog.text and "private word" not in caplog.text + response.text


def test_the_gate_trades_its_token_for_a_cookie_and_refuses_all_else(explore):
    client = explore(authorize=(gate := TokenGate(8642, ["audit.example"])))
    assert [client.get(one).status_code for one in ("/", "/?token=", "/?token=é")] == [403] * 3
    admitted = client.get(f"/terms?token={gate.token}")
    assert (admitted.status_code, admitted.url.raw_path) == (200, b"/terms")
    assert "HttpOnly" in admitted.history[0].headers["set-cookie"]

    for host in ("localhost:1", "[::1]:8642", "Audit.example"):
        assert client.get("/", headers={"host": host}).status_code == 200
    for host in ("evil.example", "localhost.evil.example", "192.0.2.1", "a@localhost", "[", ""):
        assert client.get(f"/?token={gate.token}", headers={"host": host}).status_code in (400, 421)


def test_a_gate_on_the_network_answers_under_an_address_but_no_foreign_name(explore):
    client = explore(authorize=(gate := TokenGate(8642, is_public=True)))
    client.get(f"/?token={gate.token}")
    assert client.get("/", headers={"host": "192.0.2.1:8642"}).status_code == 200
    assert client.get("/", headers={"host": "evil.example"}).status_code == 421


def test_wrong_arguments_are_refused_at_once(store):
    for arguments, options in [
        (["provenance.db"], {}),
        ([store, InMemorySaver()], {}),
        ([store], {"authorize": None}),
        ([store], {"heads": ["head"]}),
    ]:
        with pytest.raises(ConfigurationError):
            create_app(*arguments, **{"authorize": by_header} | options)
