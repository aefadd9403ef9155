"""The chat page in Chromium against the real server: talking to a model."""

import base64
import contextlib
import re
import struct
import threading
import zlib

import pytest
from browsing import ANSWER, TALE, THOUGHT, expect
from conftest import DATA
from stand_ins import HostRewriter, Peer

pytest_plugins = ["browsing"]
pytestmark = pytest.mark.release
slow = pytest.mark.slow
SHOWN = ANSWER.replace("*", "")


def png(width, height):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    rows = zlib.compress((b"\0" + b"\x20\x80\x40" * width) * height)
    return b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def test_a_reply_with_its_thinking_and_figures(tab, site):
    assert tab.say("Two and three?") == SHOWN
    expect(tab.texts.locator("strong")).to_have_text("five")
    thought = tab.replies.get_by_text(THOUGHT)
    expect(thought).to_be_hidden()
    tab.replies.get_by_text("Thought for").click()
    expect(thought).to_be_visible()

    usage = site.ask("/v1/chat/completions", **tab.sent[0] | {"stream": False})["usage"]
    expect(tab.replies).to_contain_text(
        re.compile(rf"[\d.]+\stok/s · {usage['completion_tokens']}\stokens · [\d.]+\ss")
    )
    expect(tab.page.get_by_role("meter")).to_have_attribute("aria-valuenow", str(usage["total_tokens"]))

    tab.say("Sure?")
    assert [m["content"] for m in tab.sent[1]["messages"]] == ["Two and three?", ANSWER, "Sure?"]
    expect(tab.replies.last).to_contain_text(re.compile(r"\d+\sof\s\d+\scached"))
    assert tab.reload().texts.all_inner_texts() == [SHOWN, SHOWN]


@slow
def test_effort_system_prompt_and_sampling_reach_the_server(tab):
    with tab.settings() as dialog:
        dialog.get_by_label("System prompt").fill("Be brief.")
        expect(dialog.get_by_label("Top k")).to_have_attribute("placeholder", re.compile(r"^\d+$"))
        for label, value in {"Top k": "3", "Seed": "7", "Top p": "8"}.items():
            dialog.get_by_label(label).fill(value)
    tab.page.get_by_label("Thinking effort").select_option("none")
    assert tab.reload().say("Quick!") == "Hurried: six."
    sent = tab.sent[0]
    assert sent["messages"][0] == {"role": "system", "content": "Be brief."}
    assert (sent["top_k"], sent["seed"], sent["reasoning_effort"]) == (3, 7, "none") and "top_p" not in sent
    expect(tab.replies.locator("summary")).to_be_hidden()
    expect(tab.pick("teller").page.get_by_label("Thinking effort")).to_be_hidden()


@slow
def test_answer_now_and_stop(tab, site):
    mark = len(site.log)
    tab.pick("ponderer").add_to_requests(ignore_eos=True)
    tab.page.get_by_label("Thinking effort").select_option("max")
    tab.start("Well?")
    expect(tab.replies.get_by_text("Wait, let me check.").first).to_be_visible()
    expect(tab.replies).to_contain_text(re.compile(r"tok/s"))
    assert tab.sent[0]["thinking_budget_tokens"] == -1
    tab.click("Answer now")
    expect(tab.texts).to_contain_text("Six, then.")
    tab.click("Stop")
    expect(tab.replies).to_contain_text("Stopped.")
    site.wait_for_log(r"POST /chat/completions 499 .*ponderer", mark)
    expect(tab.reload().texts).to_contain_text("Six, then.")


@slow
def test_a_reply_that_was_cut_short_goes_on(tab):
    with tab.settings() as dialog:
        dialog.get_by_label("Most tokens").fill("40")
    start = tab.pick("teller").say("Tell.")
    assert TALE.startswith(start) and start != TALE
    expect(tab.replies).to_contain_text("cut short")
    tab.click("Continue")
    expect(tab.texts).not_to_have_text(start)
    assert tab.finish().startswith(start) and tab.replies.count() == 1
    last = tab.sent[1]["messages"][-1]
    assert (last["role"], last["content"].strip()) == ("assistant", start)


@slow
def test_edits_and_regenerations_keep_every_version(tab, peer):
    tab.pick("oracle").say("First")
    peer.script = ["Again."]
    tab.click("Regenerate")
    expect(tab.texts).to_have_text("Again.")
    tab.finish()
    tab.click("Edit message")
    tab.page.get_by_label("Edited message").fill("Second")
    peer.script = ["Edited."]
    tab.page.keyboard.press("Enter")
    expect(tab.texts).to_have_text("Edited.")
    tab.finish()
    assert [[m["content"] for m in sent["messages"]] for sent in tab.sent] == [["First"], ["First"], ["Second"]]
    tab.reload().click("Previous version")
    expect(tab.texts).to_have_text("Again.")
    tab.click("Previous version", tab.replies)
    expect(tab.texts).to_have_text("From afar.")


@slow
def test_prefill_progress_is_shown(browse, wire):
    tab = browse(wire.url).ready()
    wire.stall(2500)
    tab.start("A long question. " * 120)
    expect(tab.replies).to_contain_text(re.compile(r"Reading the prompt: \d+ of 2,\d+ tokens"))
    expect(tab.page.get_by_role("progressbar", name="Prompt read")).to_be_visible()
    tab.click("Stop")


@slow
def test_draft_acceptance_is_shown(tab, peer):
    timings = {"prompt_n": 5, "cache_n": 15, "prompt_ms": 500, "predicted_n": 50, "predicted_ms": 2000}
    peer.script = ["Hi", {"timings": timings | {"predicted_per_second": 25, "draft_n": 40, "draft_n_accepted": 30}}]
    tab.pick("oracle").say("Hi")
    shown = tab.replies.locator(".figures").inner_text().replace("\xa0", " ")
    assert shown == "25.0 tok/s · 50 tokens · 2.5 s · 15 of 20 cached · 75% of drafts accepted"


# Attachments

GIVE_FILE = """([event, name, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], name, {type: "image/png"}));
    const options = {bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data};
    const Kind = event == "paste" ? ClipboardEvent : DragEvent;
    document.getElementById("prompt").dispatchEvent(new Kind(event, options));
}"""


def test_unsent_attachments_survive_a_reload(tab):
    unsent = tab.page.locator("#attached .attachment")
    tab.attach("kept.txt", b"plums")
    tab.attach("gone.txt", b"pears")
    tab.click("Remove gone.txt")
    expect(unsent).to_have_count(1)
    tab.reload()
    expect(unsent).to_contain_text("kept.txt")
    tab.say("Look")
    assert tab.sent[0]["messages"][0]["content"] == "File: kept.txt\n```\nplums\n```\n\nLook"
    tab.page.evaluate("location.hash = ''")
    tab.reload().say("Again")
    assert tab.sent[1]["messages"] == [{"role": "user", "content": "Again"}]


@slow
def test_images_by_button_paste_and_drop(browse, serve, fixtures):
    server = serve(fixtures / "vision" / "hf", "-n", 4, "-c", 4096)
    tab, small = browse(server.url).ready(), png(64, 64)
    with tab.page.expect_file_chooser() as chooser:
        tab.click("Attach images or text files")
    chooser.value.set_files({"name": "picked.png", "mimeType": "image/png", "buffer": small})
    tab.page.evaluate(GIVE_FILE, ["paste", "pasted.png", list(small)])
    tab.page.evaluate(GIVE_FILE, ["drop", "dropped.png", list(png(4096, 128))])
    tab.say("What are these?")
    expect(tab.replies).to_contain_text("4\xa0tokens")
    urls = [part["image_url"]["url"] for part in tab.sent[0]["messages"][0]["content"][:-1]]
    assert urls[:2] == [f"data:image/png;base64,{base64.b64encode(small).decode()}"] * 2 and len(urls) == 3
    expect(tab.reload().page.get_by_role("img", name="dropped.png")).to_have_js_property("naturalWidth", 2048)


def test_a_photo_that_only_the_server_can_read_is_sent_as_it_is(browse, serve, fixtures):
    tab = browse(serve(fixtures / "vision" / "hf", "-n", 4, "-c", 4096).url).ready()
    photo = (DATA / "images" / "heic" / "plain.heic").read_bytes()
    tab.attach("IMG_1.HEIC", photo, "application/octet-stream")
    expect(tab.button("Remove IMG_1.HEIC")).to_have_count(1)
    tab.say("What is this?")
    url = tab.sent[0]["messages"][0]["content"][0]["image_url"]["url"]
    assert url == f"data:image/heic;base64,{base64.b64encode(photo).decode()}"


@slow
def test_the_most_files_in_a_message(tab):
    for i in range(17):
        tab.attach(f"{i}.txt", b"x" * (2**20 if i == 0 else 1))
        expect(tab.button(f"Remove {i}.txt")).to_have_count(int(i < 16))
    expect(tab.notice).to_contain_text("16.txt was not attached: a message takes 16 files")


@slow
def test_text_files_and_what_cannot_be_attached(tab):
    for name, data, kind, why in [
        ("a.bin", b"\x7fELF\0\0", "", "not text"),
        ("big.txt", b"x" * (2**20 + 1), "text/plain", "larger than 1 MiB"),
        ("bad.png", b"no image", "image/png", "cannot read the image"),
    ]:
        tab.attach(name, data, kind or "application/octet-stream")
        expect(tab.notice).to_have_text(re.compile(f"{name} was not attached: .*{why}"))
    tab.attach("notes.md", "\ufeffé\r\n```\r\n".encode())
    tab.attach("wide.txt", "ß".encode("utf-16"))
    tab.attach("photo.png", png(8, 8), "image/png")
    tab.prompt.fill("Read")
    tab.prompt.press("Enter")
    expect(tab.notice).to_contain_text("thinker cannot see images")
    expect(tab.prompt).to_have_value("Read")
    tab.click("Remove photo.png")
    tab.say("Read")
    expected = "File: notes.md\n````\né\r\n```\r\n````\n\nFile: wide.txt\n```\nß\n```\n\nRead"
    assert [sent["messages"][0]["content"] for sent in tab.sent] == [expected]


# Models


@slow
def test_the_picker_loads_unloads_and_shows_memory(browse, serve, puppets):
    server = serve(puppets / "thinker.gguf", "--models-root", puppets)
    tab = browse(server.url).ready()
    tab.page.locator("#model").click()
    row, meter = tab.page.locator(".model", has_text="teller"), tab.page.get_by_label("Memory in use")
    expect(row).to_contain_text("Not loaded")
    before = server.metrics()["trit:memory_used_bytes"]
    expect(meter).to_have_js_property("value", before)
    tab.click("Load teller")
    expect(row).to_contain_text(re.compile(r"16-bit float · F16 · [\d.]+ MiB · 128K context"))
    assert server.metrics()["trit:memory_used_bytes"] > before
    expect(meter).to_have_js_property("value", server.metrics()["trit:memory_used_bytes"])
    tab.click("Unload teller")
    expect(row).to_contain_text("Not loaded")
    assert server.metrics()["trit:models_loaded"] == 1


def test_models_side_by_side(browse, serve, fixtures, puppets, peer):
    template = puppets.parent / "plain.jinja"
    template.write_text("{% for m in messages %}{{ m.content }}{% endfor %}")
    server = serve(
        *(fixtures / "dense-1bit-Q1_0.gguf", "--models-root", fixtures, "--chat-template-file", template, "-n", 5),
        *("--peer", f"far={peer.url}/v1/"),
        env={"TRIT_PEER_KEY_FAR": Peer.KEY},
    )
    tab = browse(server.url).ready()
    tab.click("Compare")
    for name in ("dense-ternary-hf", "oracle"):
        tab.page.get_by_role("checkbox", name=name).check()
    expect(tab.page.get_by_role("checkbox", name="llama-hf")).to_be_disabled()
    tab.page.keyboard.press("Escape")
    peer.script = ["From ", "afar."]
    tab.say("Who?")
    # The float checkpoint runs as Q8_0, whatever its name says.
    expect(tab.replies.locator(".badge")).to_have_text(["1-bit · Q1_0", "8-bit · Q8_0", "precision not reported"])
    expect(tab.replies.locator(".figures")).to_have_text([re.compile(r"^[\d,.]+\stok/s")] * 2 + [re.compile("^about")])
    boxes = [reply.bounding_box() for reply in tab.replies.all()]
    assert boxes[0]["y"] == boxes[2]["y"] and boxes[0]["x"] < boxes[1]["x"] < boxes[2]["x"]
    assert [set(r.body) for r in peer.requests if r.body] == [{"model", "messages", "stream", "stream_options"}]

    tab.click("Keep", tab.replies.last)
    tab.say("And?")
    assert [[m["content"] for m in sent["messages"]] for sent in tab.sent[3:]] == [["Who?", "From afar.", "And?"]] * 3


# Tools


def ask_for_the_weather(tab, mcp):
    with tab.settings() as dialog:
        dialog.get_by_label("MCP server URL").fill(f"{mcp.url}/mcp")
        dialog.get_by_label("MCP server token").fill("mcp-token")
        tab.click("Add")
        expect(dialog).to_contain_text("2 tools: clock.now, weather")
    tab.pick("caller").say("Is it cold?")
    expect(tab.page.get_by_label("Arguments")).to_have_text('{ "city": "Oslo" }')
    assert not mcp.calls


def test_a_tool_runs_only_once_it_is_allowed(tab, mcp):
    ask_for_the_weather(tab, mcp)
    assert [tool["function"]["name"] for tool in tab.sent[0]["tools"]] == ["clock_now", "weather"]
    tab.reload().click("Allow")
    expect(tab.texts.last).to_have_text("Now I know.")
    assert mcp.calls == [{"name": "weather", "arguments": {"city": "Oslo"}}]
    assert mcp.requests[-1].headers["Authorization"] == "Bearer mcp-token"
    asked, answered = tab.sent[1]["messages"][1:]
    assert answered == {"role": "tool", "tool_call_id": asked["tool_calls"][0]["id"], "content": "<b>12</b> degrees"}
    expect(tab.page.get_by_label("Result")).to_have_text("<b>12</b> degrees")


def test_a_tools_image_is_passed_on_or_told_of(tab, mcp, peer):
    data = base64.b64encode(png(64, 64)).decode()
    mcp.result = {
        "content": [{"type": "text", "text": "A map"}, {"type": "image", "mimeType": "image/png", "data": data}]
    }
    ask_for_the_weather(tab, mcp)
    tab.click("Allow")
    expect(tab.texts.last).to_have_text("Now I know.")
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
    assert tab.sent[1]["messages"][-1]["content"] == [{"type": "text", "text": "A map"}, image]
    expect(tab.notice).to_contain_text("image")  # This model has no tower.
    expect(tab.page.locator(".call img")).to_have_count(1)
    tab.reload().pick("oracle").say("And?")
    assert tab.sent[2]["messages"][2]["content"] == "A map\n[An image of this result cannot be shown.]"


@slow
def test_a_denied_call_is_not_made(tab, mcp):
    ask_for_the_weather(tab, mcp)
    tab.click("Deny")
    expect(tab.texts.last).to_have_text("Now I know.")
    assert not mcp.calls and "did not allow" in tab.sent[1]["messages"][-1]["content"]


@slow
def test_an_expired_session_is_renewed_and_a_failure_reaches_the_model(tab, mcp):
    tab.allow("status of 404")
    ask_for_the_weather(tab, mcp)
    mcp.session, mcp.result = "second", {"isError": True, "content": [{"type": "text", "text": "No such city"}]}
    tab.click("Allow")
    expect(tab.texts.last).to_have_text("Now I know.")
    assert len(mcp.calls) == 1 and tab.sent[1]["messages"][-1]["content"] == "The call failed: No such city"


@slow
def test_an_mcp_server_that_shuts_out_browsers_is_explained(tab, outsider):
    tab.allow("CORS|ERR_FAILED")
    with tab.settings() as dialog:
        dialog.get_by_label("MCP server URL").fill(outsider.url)
        tab.click("Add")
        expect(dialog).to_contain_text("does not allow pages from http://127.0.0.1")
    assert tab.say("Still there?") == SHOWN and "tools" not in tab.sent[0]


@slow
def test_too_many_tools_or_calls_are_announced(tab, mcp, peer):
    mcp.pages = 21
    with tab.settings() as dialog:
        dialog.get_by_label("MCP server URL").fill(mcp.url)
        tab.click("Add")
        expect(dialog).to_contain_text("more than 20 pages of tools")
    calls = [{"index": i, "id": f"c{i}", "function": {"name": "f", "arguments": "{}"}} for i in range(129)]
    peer.script = [{"choices": [{"delta": {"tool_calls": calls}}]}]
    tab.pick("oracle").start("Call.")
    expect(tab.notice).to_contain_text("more than 128 calls")
    expect(tab.page.get_by_label("Arguments")).to_have_count(128)


# The key, errors, and ways in


def test_the_key_is_asked_for_and_kept_for_the_tab_alone_unless_asked(browse, serve, puppets):
    tab = browse(serve(puppets / "teller.gguf", "--api-key", "sesame").url)
    for key in ("barley", "sesame"):
        tab.page.get_by_label("API key", exact=True).fill(key)
        tab.page.keyboard.press("Enter")
        expect(tab.page.get_by_text("That is not this server's key")).to_be_visible(visible=key == "barley")
    assert tab.ready().reload().say("Tell.") == TALE
    assert "sesame" not in tab.download("Export all conversations")[1]
    assert "sesame" not in tab.page.evaluate("JSON.stringify(localStorage)")

    other = browse(tab.page.url, beside=tab)
    other.page.get_by_label("API key", exact=True).fill("sesame")
    other.page.get_by_label("Keep it after the tab is closed").check()
    other.click("Continue")
    other.ready()
    assert browse(tab.page.url.split("#")[0], beside=tab).ready().say("Tell.") == TALE


def test_behind_a_proxy_that_rewrites_the_host_the_page_names_the_option(browse, site):
    with contextlib.closing(HostRewriter(site.port)) as proxy:
        tab = browse(f"{proxy.url}/chat/")
        tab.allow("status of 403|ERR_")
        expect(tab.notice).to_contain_text(f"--allow-origin {proxy.url}")


def test_a_thought_that_was_cut_says_so(browse, serve, puppets):
    tab = browse(serve(puppets / "thinker.gguf", "--reasoning-budget", 3).url).ready()
    tab.page.evaluate("() => { navigator.storage.persist = async () => (window.persisted = true); }")
    tab.say("Hi")
    assert tab.page.evaluate("window.persisted")
    expect(tab.reload().replies).to_contain_text("and was cut short")


@slow
def test_errors_say_what_happened_and_keep_the_message(browse, serve, puppets):
    server = serve(puppets / "teller.gguf", "-c", 512)
    tab, long = browse(server.url).ready(), "word " * 200
    tab.allow("status of 400|ERR_CONNECTION_REFUSED")
    tab.say(long)
    expect(tab.replies).to_contain_text("exceeds the available context size (512 tokens)")
    tab.prompt.fill("Not sent yet")
    expect(tab.reload().prompt).to_have_value("Not sent yet")
    expect(tab.page.locator(".bubble")).to_have_text(long)

    server.stop()
    tab.click("New chat")
    expect(tab.replies).to_have_count(0)
    tab.say("Anyone?")
    expect(tab.replies).to_contain_text("The server cannot be reached")
    serve(puppets / "teller.gguf", "--port", server.port)
    tab.click("Try again")
    expect(tab.texts).to_have_text(TALE)


@slow
def test_a_peer_that_breaks_off_leaves_what_it_said(tab, peer):
    peer.script = ["So far ", "so good", None]
    assert tab.pick("oracle").say("Go") == "So far so good"
    expect(tab.replies).to_contain_text("broke off")


@slow
def test_the_keyboard_is_enough_and_every_control_has_a_name(tab, peer):
    peer.script = ["```html\n<p>Hi\n```\n", hold := threading.Event()]
    keys = tab.pick("oracle").reload().page.keyboard
    keys.type("One")
    keys.press("Shift+Enter")
    keys.type("Two")
    keys.press("Enter")
    expect(tab.texts).to_contain_text("<p>Hi")
    keys.press("Escape")
    expect(tab.page.locator("#announcer")).to_have_text("Stopped.")
    hold.set()
    assert tab.sent[0]["messages"][0]["content"] == "One\nTwo"

    reached = set()
    for _ in range(30):
        keys.press("Tab")
        reached.add(tab.page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent"))
    assert {"Edit message", "Preview", "Copy code", "Regenerate", "Rename", "Delete", "Settings", "Compare"} <= reached
    nameless = re.compile(r"^ *- (button|link|textbox|searchbox|combobox|checkbox|radio|spinbutton|img)(?! \")", re.M)
    assert not nameless.search(tab.page.locator("body").aria_snapshot())
    with tab.settings() as dialog:
        assert not nameless.search(dialog.aria_snapshot())
    keys.press("Control+k")
    expect(tab.page.get_by_role("searchbox")).to_be_focused()
    keys.press("Control+Shift+O")
    expect(tab.replies).to_have_count(0)


@slow
def test_on_a_phone_in_the_dark(browse, site, peer):
    phone = {"viewport": {"width": 340, "height": 640}, "is_mobile": True, "has_touch": True}
    tab = browse(site.url, color_scheme="dark", **phone).ready()
    wide = "x" * 300
    peer.script = [f"{wide}\n\n```\n{wide}\n```\n\n|a|b|\n|-|-|\n|{wide}|1|\n\n$${'x+' * 99}1$$"]
    tab.pick("oracle").prompt.fill(wide)
    tab.click("Send")
    tab.finish()
    assert tab.page.evaluate("[document.body, scroller, composer].every(e => e.scrollWidth <= e.clientWidth)")

    def brightness():
        return int(re.findall(r"\d+", tab.page.evaluate("getComputedStyle(document.body).backgroundColor"))[1])

    assert brightness() < 60
    expect(tab.titles).to_be_hidden()
    tab.click("Show conversations")
    with tab.settings() as dialog:
        dialog.get_by_label("Theme").select_option("light")
    tab.reload()
    assert brightness() > 200
