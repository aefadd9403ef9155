"""The server's side of the chat page, with no browser: its files, resumable replies and peers."""

import contextlib
import secrets
import threading
from pathlib import Path

import pytest
from served import Reply
from stand_ins import Peer

pytest_plugins = ["browsing"]
WEB = Path(__file__).resolve().parents[2] / "web"
BROWSER = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}
HELLO = {"messages": [{"role": "user", "content": "Hi"}], "stream": True}
ENDLESS = HELLO | {"model": "teller", "ignore_eos": True}


def new_id():
    return secrets.token_hex(16)


def text_of(reply):
    return "".join(c["delta"].get("content") or "" for event in reply.events for c in event.get("choices", []))


def leave_after(server, path, body, size):
    with contextlib.closing(server.send("POST", path, body)) as connection, connection.getresponse() as stream:
        return stream.read(size)


# Files


def test_browsers_get_the_page_and_programs_the_routes(site):
    assert site.get("/", BROWSER).text == (WEB / "index.html").read_text()
    assert "/v1/chat/completions" in site.get("/", {"Accept": "*/*"}).text
    for file in filter(Path.is_file, WEB.rglob("*")):
        reply = site.get(f"/page/{file.relative_to(WEB)}")
        assert reply.text == file.read_text(), file
        policy = reply.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy
        assert ("unsafe" in policy) == policy.startswith("sandbox") == (file.name == "preview.html")
        assert ("http:" in policy) == (file.name == "mcp-worker.js")
    etag = site.get("/page/main.js").headers["ETag"]
    assert [site.get(f"/page/{name}", {"If-None-Match": etag}).status for name in ("main.js", "events.js")] == [
        304,
        200,
    ]
    assert {site.get(f"/page/{name}").status for name in ("", "none.js", "../CMakeLists.txt", "%2e%2e/x")} == {404}
    assert all(
        name in site.get("/page/lib/licences.txt").text for name in ("marked", "DOMPurify", "highlight", "KaTeX")
    )


def test_no_webui_leaves_only_the_api(serve, puppets):
    server = serve(puppets / "teller.gguf", "--no-webui")
    assert "/v1/chat/completions" in server.get("/", BROWSER).text
    assert {server.get(path).status for path in ("/page/main.js", "/page/index.html", "/page/config")} == {404}


def test_only_the_files_need_no_key(serve, peer):
    server, key = serve("--api-key", "k", "--peer", f"far={peer.url}"), {"Authorization": "Bearer k"}
    assert server.get("/", BROWSER).status == server.get("/page/main.js").status == 200
    assert server.get("/page/config").json == {"admitted": False, "peers": []}
    assert server.get("/page/config", key).json == {"admitted": True, "peers": ["far"]}
    assert {server.get(path).status for path in (f"/replies?resume={new_id()}", "/peers/models?peer=far")} == {401}
    assert {server.post(path, HELLO).status for path in ("/replies/stop", "/peers/chat/completions?peer=far")} == {401}
    assert not peer.requests
    refusal = server.get("/peers/models?peer=far", key)
    assert refusal.status == 502 and "TRIT_PEER_KEY_FAR" in refusal.text
    assert "Authorization" not in peer.requests[0].headers


# Resuming


def test_a_reply_outlives_its_client_and_is_read_again_from_any_byte(site):
    name, body, mark = new_id(), ENDLESS | {"max_tokens": 150}, len(site.log)
    start = leave_after(site, f"/v1/chat/completions?resume={name}", body, 300).decode()
    site.wait_for_log(r"completions 200 .*reply 150 ", mark)
    whole = site.get(f"/replies?resume={name}")
    assert whole.text == start + site.get(f"/replies?resume={name}&from=300").text
    assert site.post(f"/v1/chat/completions?resume={name}", body).text == whole.text
    assert text_of(whole) == text_of(site.post("/v1/chat/completions", body))
    assert site.get(f"/replies?resume={name}&from={len(whole.text) + 1}").status == 404
    site.post(f"/replies/stop?resume={name}")
    assert site.get(f"/replies?resume={name}").status == 404


def test_a_stop_ends_the_reply_for_all_its_listeners(site):
    name = new_id()
    with contextlib.closing(site.send("POST", f"/v1/chat/completions?resume={name}", ENDLESS)) as first:
        streams = [first.getresponse()]
        with contextlib.closing(site.send("GET", f"/replies?resume={name}")) as second:
            streams.append(second.getresponse())
            assert site.post(f"/replies/stop?resume={name}").json == {"success": True}
            assert all("[DONE]" not in Reply(stream).text for stream in streams)


def test_a_stop_that_overtakes_its_request_still_counts(site):
    name = new_id()
    site.post(f"/replies/stop?resume={name}")
    assert site.post(f"/v1/chat/completions?resume={name}", ENDLESS).status == 404


def test_nobody_is_waited_for_past_the_window_or_a_shutdown(serve, puppets):
    brief, patient = (serve(puppets / "teller.gguf", "--resume-window", seconds) for seconds in (0.2, 86400))
    for server in (brief, patient):
        leave_after(server, f"/v1/chat/completions?resume={new_id()}", ENDLESS, 1)
    brief.wait_for_log("completions 499 ")
    assert not any(" 499 " in line for line in patient.log)
    patient.stop()
    patient.wait_for_log("completions 499 ")


def test_bad_ids_and_offsets(site):
    for name in ("short", "x" * 65, "sixteen+with+spaces"):
        assert "resume: must be 16 to 64" in site.post(f"/v1/chat/completions?resume={name}", HELLO).text
    assert site.get("/replies").status == site.post("/replies/stop").status == 400
    assert {site.get(f"/replies?resume={new_id()}&from={n}").status for n in ("-1", "1x", "9" * 30)} == {400}


@pytest.mark.slow
def test_recordings_are_bounded(site, peer):
    def record(mebibytes):
        peer.script, name = ["x" * 2**20] * mebibytes, new_id()
        assert len(text_of(site.post(f"/peers/chat/completions?peer=far&resume={name}", HELLO))) == mebibytes << 20
        return name

    def is_kept(name):
        return site.request("HEAD", f"/replies?resume={name}").status == 200

    older, newer = record(40), record(40)
    assert not is_kept(older) and is_kept(newer)
    assert not is_kept(record(65))
    small = record(0)
    for _ in range(256):
        assert is_kept(small)
        site.post(f"/replies/stop?resume={new_id()}")
    assert not is_kept(small)


# Peers


def test_a_peer_gets_its_own_key_and_nothing_of_the_callers(site, peer):
    assert site.get("/peers/models?peer=far").json["data"][0]["id"] == "oracle"
    reply = site.post("/peers/chat/completions?peer=far", HELLO, {"Cookie": "a=b", "x-api-key": "mine"})
    assert text_of(reply) == "From afar." and Peer.KEY not in reply.text + "".join(site.log)
    request = peer.requests[-1]
    assert (request.path, request.body) == ("/v1/chat/completions", HELLO)
    assert "Cookie" not in request.headers and "x-api-key" not in request.headers


def test_only_listed_peers_are_called(site, peer, outsider):
    for query in ("", "?peer=", "?peer=fa", f"?peer={outsider.url}", f"?peer=far={peer.url}"):
        assert site.get(f"/peers/models{query}").status == 404
    peer.refusal = (307, {}, {"Location": outsider.url})
    assert "peer far: status 307" in site.post("/peers/chat/completions?peer=far", HELLO).text
    assert not outsider.requests


def test_what_goes_wrong_at_a_peer_is_said_without_its_key(site, peer):
    for refusal, said in [
        ((429, {"error": {"message": "slow down"}}), "peer far: status 429; slow down"),
        ((500, {"error": f"crashed on {Peer.KEY}"}), "peer far: status 500; check its URL and its log"),
        ((200, {}), "peer: its reply is no stream"),
    ]:
        peer.refusal = refusal
        reply = site.post("/peers/chat/completions?peer=far", HELLO)
        assert (reply.status, reply.json["error"]["message"]) == (502, said)


def test_a_client_that_leaves_a_silent_peer_is_let_go(site, peer):
    peer.script, mark = ["Well", hold := threading.Event()], len(site.log)
    assert leave_after(site, "/peers/chat/completions?peer=far", HELLO, 5) == b"data:"
    site.wait_for_log("POST /peers/chat/completions 499", mark)
    hold.set()


def test_bad_peers_are_refused_at_the_start(trit):
    url = "http://127.0.0.1:1"
    for entry in (url, f"={url}", f"a b={url}", "a=", "a=file:///x", "a=http://", f"a={url}?k=1"):
        assert "--peer: not NAME=URL" in trit.refuses("serve", "--peer", entry, status=2)
    assert "another peer" in trit.refuses("serve", "--peer", f"a-b={url}", "--peer", f"A_B={url}", status=2)
    assert "TRIT_PEER_KEY_A" in trit.refuses("serve", "--peer", f"a={url}", status=2, env={"TRIT_PEER_KEY_A": "k\n"})
