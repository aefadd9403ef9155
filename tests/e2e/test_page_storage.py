"""The chat page keeps what it is given: conversations, their exports, and replies under way."""

import copy
import json
import re
import threading
from pathlib import Path

import pytest
from browsing import TALE, expect

pytest_plugins = ["browsing"]
pytestmark = pytest.mark.release
slow = pytest.mark.slow
SAMPLES = Path(__file__).resolve().parents[1] / "data" / "page"
EXPORT = json.loads((SAMPLES / "export-v1.json").read_text())


def start_the_tale(browse, wire):
    """A tab that has the start of a reply, and will get no more on this connection."""
    tab = browse(wire.url).ready().pick("teller")
    wire.stall(12000)
    tab.start("Tell.")
    expect(tab.texts).to_contain_text("Line 2 of 4")
    assert "the end" not in tab.texts.inner_text()
    return tab


def count_replies(site):
    return site.metrics()["trit:replies_total"]


def test_a_reload_in_the_middle_of_a_reply_loses_nothing(browse, wire, site):
    before = count_replies(site)
    tab = start_the_tale(browse, wire)
    assert tab.reload().finish() == TALE
    assert count_replies(site) == before + 1


@slow
def test_a_dropped_connection_loses_nothing(browse, wire, site):
    before = count_replies(site)
    tab = start_the_tale(browse, wire)
    tab.allow("net::ERR_")
    wire.cut()
    assert tab.finish() == TALE
    assert count_replies(site) == before + 1 and len(tab.sent) == 1


@slow
def test_a_connection_that_falls_silent_is_replaced(browse, wire):
    assert start_the_tale(browse, wire).finish() == TALE


@slow
def test_a_reply_goes_on_while_the_page_is_closed(tab, browse, site, peer):
    peer.script = ["Before, ", hold := threading.Event(), "and after."]
    tab.pick("oracle").start("Go")
    expect(tab.texts).to_have_text("Before,")
    url, mark = tab.page.url, len(site.log)
    tab.page.close()
    hold.set()
    site.wait_for_log("POST /peers/chat/completions 200", mark)
    assert browse(url, beside=tab).finish() == "Before, and after."
    assert sum(request.command == "POST" for request in peer.requests) == 1


@slow
def test_a_server_that_restarts_leaves_the_text_so_far(browse, serve, puppets):
    server = serve(puppets / "teller.gguf")
    tab = browse(server.url).ready()
    tab.allow("net::ERR_|status of 404")
    tab.add_to_requests(ignore_eos=True)
    tab.start("Tell.")
    expect(tab.texts).to_contain_text("the end.")
    server.process.terminate()
    server.wait_for_log("signal again")
    server.stop()
    expect(tab.replies).to_contain_text("Reconnecting")
    serve(puppets / "teller.gguf", "--port", server.port)
    assert tab.finish().startswith(TALE)
    expect(tab.replies).to_contain_text("the server has restarted")
    expect(tab.button("Continue")).to_be_visible()


@slow
def test_two_tabs_share_one_conversation(tab, browse, peer):
    peer.script = ["One, ", hold := threading.Event(), "two."]
    tab.pick("oracle").start("Count")
    expect(tab.texts).to_have_text("One,")
    other = browse(tab.page.url, beside=tab).ready()
    hold.set()
    assert tab.finish() == other.finish() == "One, two."
    peer.script = ["Three."]
    other.say("More")
    for each in (tab, tab.reload(), other):
        expect(each.texts).to_have_text(["One, two.", "Three."])
    assert sum(request.command == "POST" for request in peer.requests) == 2
    tab.titles.hover()
    tab.click("Delete")
    tab.click("Delete")
    expect(other.titles).to_have_count(0)


def test_search_rename_delete_export_and_import(tab):
    tab.import_file(b"\xef\xbb\xbf" + (SAMPLES / "export-v1.json").read_bytes().replace(b"\n", b"\r\n"))
    expect(tab.titles).to_have_text(["Trees", "Weather"])
    expect(tab.texts).to_have_text(["A juniper.", "Water it when the soil is dry."])
    expect(tab.page.get_by_role("img", name="leaf.png")).to_have_js_property("naturalWidth", 1)

    tab.page.get_by_role("searchbox").fill("OSLO")
    expect(tab.titles).to_have_text(["Weather"])
    tab.titles.hover()
    tab.click("Rename")
    tab.page.keyboard.type("Cold")
    tab.page.keyboard.press("Enter")
    expect(tab.titles).to_have_text(["Cold"])
    expect(tab.reload().titles).to_have_text(["Trees", "Cold"])

    def without_ids(chat):
        order = {m["id"]: i for i, m in enumerate(chat["messages"])}
        places = [
            {"id": order[m["id"]], "parent": order.get(m["parent"]), "group": bool(m["group"])}
            for m in chat["messages"]
        ]
        return order[chat["leaf"]], [m | place for m, place in zip(chat["messages"], places, strict=True)]

    exported = json.loads(tab.download("Export all conversations")[1])
    assert (exported["format"], exported["version"]) == ("trit-chats", 1)
    chats = sorted(exported["chats"], key=lambda chat: -chat["updated"])
    assert list(map(without_ids, chats)) == list(map(without_ids, EXPORT["chats"]))

    tab.titles.first.hover()
    assert tab.download("Export")[0] == "Trees.json"
    tab.titles.first.hover()
    tab.click("Delete")
    tab.click("Delete")
    expect(tab.replies).to_have_count(0)
    expect(tab.reload().titles).to_have_text(["Cold"])


@slow
def test_a_damaged_export_is_refused_whole(tab):
    def changed(**fields):
        archive = copy.deepcopy(EXPORT)
        archive["chats"][1]["messages"][0] |= fields
        return archive

    for data, why in [
        (b"{", "it is not JSON"),
        (b"null", "it is not an export"),
        (EXPORT | {"version": 2}, "its format is version 2"),
        (EXPORT | {"chats": [None]}, '"chats" is not a list of objects'),
        (changed(parent=EXPORT["chats"][1]["leaf"]), "in conversation 2, a message comes before its parent"),
        (changed(content={}), '"content" is not text'),
        (changed(role="system"), '"role" is neither'),
        (changed(attachments=[{"kind": "image", "data": "/metrics"}]), "an image is not a data: URL"),
    ]:
        tab.import_file(data)
        expect(tab.notice).to_have_text(re.compile(f"^chats.json was not imported: .*{why}"))
    expect(tab.reload().titles).to_have_count(0)


STORE = """(sample) => new Promise((resolve) => {
    localStorage.setItem("trit.settings", JSON.stringify(sample.settings));
    indexedDB.open("trit").onsuccess = ({target}) => {
        const writing = target.result.transaction(["chats", "messages"], "readwrite");
        for (const name of writing.objectStoreNames) sample[name].forEach((r) => writing.objectStore(name).put(r));
        writing.oncomplete = resolve;
    };
})"""


def test_what_version_1_stored_still_opens(tab):
    tab.page.evaluate(STORE, json.loads((SAMPLES / "stored-v1.json").read_text()))
    tab.reload().titles.click()
    expect(tab.texts).to_have_text("Hello there.")
    tab.say("More")
    assert [m["content"] for m in tab.sent[0]["messages"]] == ["Be kind.", "Hello", "Hello there.", "More"]
    assert (tab.sent[0]["model"], tab.sent[0]["top_k"], tab.sent[0]["reasoning_effort"]) == ("teller", 5, "low")


@slow
def test_storage_that_fails_is_announced(tab):
    tab.page.evaluate(
        "() => { IDBObjectStore.prototype.put = () => { throw new DOMException('', 'QuotaExceededError') } }"
    )
    assert tab.pick("teller").say("Tell.") == TALE
    expect(tab.notice).to_contain_text("cannot keep conversations")
    assert TALE in tab.download("Export all conversations")[1]
