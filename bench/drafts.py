#!/usr/bin/env python3
"""Check the speed targets of drafts by lookup, through the server.

    bench/drafts.py FILE [CASE...]     FILE: a rotated PQ2_0 from tests/tools/widen.py

Each reply is made with drafts and then without, and must be the same. The small model cannot follow an instruction to
edit, so a grammar holds it to the edited file. A missed target gives exit status 1.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

import toolchain
from results import BenchError
from scaling_rig import Rig, Server

FILE = """import json


def load_orders(path):
    with open(path, encoding="utf-8") as handle:
        orders = json.load(handle)
    if not isinstance(orders, list):
        raise ValueError(f"{path} does not hold a list of orders")
    return [order for order in orders if order.get("status") != "cancelled"]


def total_by_customer(orders):
    sums = {}
    for order in orders:
        name = order["customer"].strip().lower()
        sums[name] = sums.get(name, 0) + order["price"] * order["quantity"]
    return sums


def print_report(path, limit=10):
    orders = load_orders(path)
    sums = total_by_customer(orders)
    ranked = sorted(sums.items(), key=lambda pair: pair[1], reverse=True)
    for place, (name, amount) in enumerate(ranked[:limit], start=1):
        print(f"{place:3d}. {name:<20} {amount:10.2f}")
    print(f"{len(orders)} orders from {len(sums)} customers")
"""
EDITS = {"print_report": "show_report", "limit=10": "limit=25", "cancelled": "closed", ".lower()": ".title()"}
NUMBERED = "".join(f"{number}\t{line}\n" for number, line in enumerate(FILE.splitlines(), 1))
PROSE = "Describe a walk through a forest in autumn."
OTHER_PROSE = ["Describe a walk along a beach in winter.", "Explain why leaves fall from trees."]


def user(text: str) -> dict[str, str]:
    return {"role": "user", "content": text}


def rewrite(shown: str, **fields: Any) -> dict[str, Any]:
    edited = FILE
    for old, new in EDITS.items():
        edited = edited.replace(old, new)
    messages = [
        user(f"Here is report.py:\n\n{shown}"),
        {"role": "assistant", "content": "I have read it."},
        user("Make the changes that we spoke of, and write the whole file again."),
    ]
    return {"messages": messages, "grammar": f"root ::= {json.dumps(edited)}", "max_tokens": 999} | fields


def prose(question: str, **fields: Any) -> dict[str, Any]:
    return {"messages": [user(question)], "max_tokens": 80, "ignore_eos": True} | fields


@dataclass
class Case:
    body: dict[str, Any]
    target: float
    earlier: list[dict[str, Any]] = field(default_factory=list)  # The tenant has sent these before.


CASES = {
    "rewrite": Case(rewrite(FILE), 2.5),
    "rewrite-numbered": Case(rewrite(NUMBERED), 1.5),
    "repeat": Case(prose(PROSE), 2.5, [prose(PROSE)]),
    "prose": Case(prose(PROSE), 0.97, [prose(other) for other in OTHER_PROSE]),
    "prose-sampled": Case(prose(PROSE, temperature=0.8), 0.97, [prose(other) for other in OTHER_PROSE]),
}


def ask(server: Server, body: dict[str, Any], salt: str) -> Any:
    reply = server.ask("/v1/chat/completions", {"temperature": 0, "seed": 1, "cache_salt": salt} | body)
    if server.refusal:
        raise BenchError(f"the server answered {server.refusal}")
    return json.loads(reply)


def measure(server: Server, case: Case, salt: str) -> tuple[float, str]:
    """Returns the speed-up, and what it came from."""
    for body in case.earlier:
        ask(server, body, salt)
    on, off = (ask(server, case.body | drafts, salt) for drafts in ({}, {"speculative.n_max": 0}))
    if on["choices"] != off["choices"] or on["usage"]["completion_tokens"] != off["usage"]["completion_tokens"]:
        raise BenchError("drafts changed a reply")
    ours, plain = on["timings"], off["timings"]
    detail = (
        f"{ours['predicted_n']} tokens, {ours.get('draft_n_accepted', 0)} of {ours.get('draft_n', 0)} drafts "
        f"accepted, {ours['predicted_per_second']:.1f} against {plain['predicted_per_second']:.1f} a second"
    )
    return ours["predicted_per_second"] / plain["predicted_per_second"], detail


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--trit", type=Path, default=toolchain.ROOT / "build/trit")
    parser.add_argument("--threads", type=int, default=toolchain.usable_cpus())
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    missed = False
    with (
        tempfile.TemporaryDirectory() as folder,
        Rig(args.trit, Path(folder)).serve(args.model, "-t", args.threads) as server,
    ):
        for name in args.cases:
            rounds = [measure(server, CASES[name], f"{name} {i}") for i in range(args.rounds)]
            gain, target = median(gain for gain, _ in rounds), CASES[name].target
            missed |= gain < target
            verdict = f"{target} or more{': missed' if gain < target else ''}"
            print(f"{name:18} {gain:5.2f}  {verdict:20} {rounds[-1][1]}", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
