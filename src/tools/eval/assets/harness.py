"""Runs inside the sandbox: takes one job on standard input, and reports as sandbox.c describes."""

import ast
import importlib.util
import json
import math
import os
import random
import resource
import sys
import traceback


def obstacle(tests):
    """Why no answer could pass these tests here, if that is so."""
    try:
        statements = ast.parse(tests).body
    except SyntaxError as error:
        return f"the tests are not valid Python: {error.msg}, on their line {error.lineno}"
    names = [alias.name for node in statements if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in statements if isinstance(node, ast.ImportFrom) and node.module]
    for name in (name.partition(".")[0] for name in names):
        if not importlib.util.find_spec(name):
            return f"the tests need {name}, which {sys.executable} lacks"
    return None


def confine(job):
    seconds = math.ceil(job["seconds"])
    for kind, soft, hard in [
        (resource.RLIMIT_CPU, seconds, seconds + 1),
        (resource.RLIMIT_AS, job["mebibytes"] << 20, job["mebibytes"] << 20),
        (resource.RLIMIT_FSIZE, 64 << 20, 64 << 20),
        (resource.RLIMIT_NOFILE, 256, 256),
        (resource.RLIMIT_CORE, 0, 0),
    ]:
        most = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (soft, hard) if most < 0 else (min(soft, most), min(hard, most)))
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nothing, stream)


def explain(error, tests):
    """The exception, and the innermost line of the tests that led to it."""
    text = f"{type(error).__name__}: {str(error)[:150]}".rstrip(": ")
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "<tests>"]
    line = tests.split("\n")[lines[-1] - 1].strip() if lines else ""
    return f"{text}, at: {line[:150]}" if line else text


def run(job):
    # Not __main__, so that a demonstration under the usual guard stays out of the way.
    module = sys.modules["answer"] = type(sys)("answer")
    random.seed(0)
    try:
        tests = compile(job["tests"], "<tests>", "exec")
        exec(compile(job["prelude"] + job["code"], "<answer>", "exec"), vars(module))
        exec(tests, vars(module))
    except BaseException as error:
        return "failed " + explain(error, job["tests"])
    return "passed"


def main():
    job, channel, write = json.load(sys.stdin), os.dup(1), os.write
    ticket = job.pop("ticket")

    def report(text):
        write(channel, f"{ticket} {' '.join(text.split())}\n".encode(errors="replace"))

    why = obstacle(job["tests"])
    if why:
        report("unable " + why)
    else:
        confine(job)
        report("ready")
        report("passed" if job["code"] is None else run(job))
    os._exit(0)  # threads that the code left behind are not waited for


main()
