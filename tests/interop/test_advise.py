import json
import os
import pty
import select
import subprocess

import pytest
from harness import JETTISON, PATIENCE

SUSTAINED = "--one-dependency no --arrival 2000 --service 800 --lasts 2h"


def converse(flags, dialogue):
    """Waits for each question on a terminal, and types its answer."""
    ours, theirs = pty.openpty()
    command = [JETTISON, "advise", "--json", *flags.split()]
    with subprocess.Popen(command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE) as process:
        try:
            for question, answer in dialogue:
                shown = b""
                while question.encode() not in shown:
                    assert select.select([ours], [], [], PATIENCE)[0], f"{question!r} never came: {shown!r}"
                    shown += os.read(ours, 4096)
                os.write(ours, answer.encode())
            output = process.communicate(timeout=PATIENCE)[0]
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    return json.loads(output) if process.returncode == 0 else None


def test_a_terminal_is_asked_each_question_until_the_answer_makes_sense():
    advice = converse(
        "",
        [
            ("one dependency", "perhaps\n"),
            ("expected yes or no", "No\n"),
            ("arrive", "2,000\n"),
            ("finish", "800/s\n"),
            ("How long", "2\n"),
            ("with its unit", "2 hours\n"),
            ("slow down", "n\n"),
            ("refused", "y\n"),
            ("share the same workers", "yes\n"),
            ("Name a queue", "orders\n"),
            ("when full", "don't know\n"),
            ("Name another", "\n"),
        ],
    )
    assert (advice["response"], advice["buffer_items"]) == ("admission_control", 8_640_000)
    assert [(it["name"], it["must_change"]) for it in advice["buffers"]] == [("orders", True)]
    assert "[bulkheads." in advice["config"]


def test_flags_are_not_asked_again_but_workers_and_buffers_always_are():
    advice = converse("--one-dependency yes", [("share the same workers", "no\n"), ("Name a queue", "\n")])
    assert (advice["response"], advice["open_questions"]) == ("circuit_breaker", [])


def test_the_end_of_input_is_no_answer():
    assert converse("", [("one dependency", "\x04"), ("no answer for --one-dependency", "")]) is None


@pytest.mark.parametrize("shared", ["yes", "no"])
@pytest.mark.parametrize(
    "flags",
    [
        "--one-dependency yes",
        "--one-dependency no --arrival 90000 --service 800 --lasts 3s",
        f"{SUSTAINED} --source-can-wait no --can-refuse yes",
        f"{SUSTAINED} --source-can-wait no --can-refuse no",
    ],
)
def test_the_printed_configuration_passes_the_check(flags, shared, tmp_path):
    command = [JETTISON, "advise", *flags.split(), "--shared-workers", shared]
    text = subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True)
    (tmp_path / "advised.toml").write_text(text.split("```toml\n")[1].split("```")[0])
    subprocess.run([JETTISON, "check", tmp_path / "advised.toml"], check=True, capture_output=True)
