"""The inputs of scaling.py that are the chat page's. Needs Playwright and Chromium."""

import json
import shutil
from typing import Any

from scaling_inputs import kind
from scaling_rig import Cost, Rig

PAINTED = "() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))"


def chat(title: str, length: int) -> dict[str, Any]:
    roles = ("user", "assistant")
    messages = [
        {"id": f"m{i}", "parent": f"m{i - 1}" if i else "", "role": roles[i % 2], "content": f"Message **{i}**."}
        for i in range(length)
    ]
    return {"title": title, "messages": messages}


def use(rig: Rig, chats: list[dict[str, Any]]) -> Cost:
    """Imports them, and sends one more message in the first. The cost is the page's main thread and heap."""
    from playwright.sync_api import sync_playwright

    archive = rig.file(json.dumps({"format": "trit-chats", "version": 1, "chats": chats}), "chats.json")
    with rig.serve(rig.model("recurrent"), "-n", 1) as server, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(0)
        page.goto(f"http://127.0.0.1:{server.port}")
        page.locator("#model b", has_text="model").first.wait_for()
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def reading() -> tuple[float, int]:
            page.evaluate(PAINTED)
            devtools.send("HeapProfiler.collectGarbage")
            metrics = {m["name"]: m["value"] for m in devtools.send("Performance.getMetrics")["metrics"]}
            return metrics["TaskDuration"], int(metrics["JSHeapUsedSize"])

        before = reading()
        page.set_input_files("#import-file", archive)
        page.locator("#thread > article:last-child").wait_for()
        page.fill("#prompt", "Hello")
        page.press("#prompt", "Enter")
        page.locator(f"#thread > article:nth-child({len(chats[0]['messages']) + 2})[aria-busy=false]").wait_for()
        after = reading()
    return Cost(after[0] - before[0], after[1] - before[1])


@kind("Page: conversations", "", 200)
def conversations(rig: Rig, n: int) -> Cost:
    return use(rig, [chat(f"Conversation {i}", 2) for i in range(n)])


@kind("Page: messages of a conversation", "", 200)
def messages(rig: Rig, n: int) -> Cost:
    return use(rig, [chat("Long", n)])
