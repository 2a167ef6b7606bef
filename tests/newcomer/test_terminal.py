"""The program on a terminal, and in a shell."""

import fcntl
import os
import re
import struct
import subprocess
import termios
import threading

import pytest
from processes import PATIENCE_S, PROGRAM, eventually


class Terminal:
    def __init__(self, folder, line):
        self.keyboard, inner = os.openpty()
        fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("4H", 40, 160, 0, 0))
        self.child = subprocess.Popen(
            [PROGRAM, *line.split()],
            cwd=folder,
            env={"TERM": "xterm", "TMPDIR": str(folder)},
            stdin=inner,
            stdout=inner,
            stderr=inner,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(inner)
        self.shown, self.reader = "", threading.Thread(target=self.read, daemon=True)
        self.reader.start()

    def read(self):
        try:
            while chunk := os.read(self.keyboard, 4096):
                self.shown += chunk.decode(errors="replace")
        except OSError:
            pass

    def wait_for(self, pattern):
        return eventually(pattern, lambda: re.search(pattern, self.shown))

    def press_ctrl_c(self):
        os.write(self.keyboard, b"\x03")
        self.reader.join(PATIENCE_S)
        return self.child.wait(PATIENCE_S)


@pytest.fixture
def terminal(tmp_path):
    opened = []
    yield lambda line: opened.append(Terminal(tmp_path, line)) or opened[-1]
    for each in opened:
        each.child.kill()
        print(each.shown)


def test_storms_are_counted_on_one_line_and_ctrl_c_reports_those_that_ran(terminal):
    sim = terminal("sim --game asteroids --seeds 100000")
    sim.wait_for(r"2 of 100000 storms")
    assert "\n" not in sim.shown
    assert sim.press_ctrl_c() == 1
    ran = sim.wait_for(r"seeds +(\d+)")[1]
    assert int(ran) >= 2 and f"after {ran} of 100000 storms" in sim.shown


def test_ctrl_c_saves_the_world_of_dev(terminal, processes):
    dev = terminal("dev --zones 2 --bots 3 --data world")
    dev.wait_for(r"kept in world[\s\S]*\| 3 clients \|")
    audit = "audit --store sqlite:world/world.db"
    eventually("the avatars", lambda: all(processes.run(f"inspect bot-{n} {audit[6:]}") for n in range(3)))
    assert dev.press_ctrl_c() == 0
    dev.wait_for(r"inputs_lost +0")
    assert processes.run(audit)["violations"] == 0


@pytest.mark.parametrize(
    ("words", "offered"),
    [("qua", "quarantine"), ("dev --bo", "--bots"), ("bench rep", "replication"), ("dead-letters rel", "release")],
)
@pytest.mark.parametrize("name", ["worldmesh", "my-game"])
def test_bash_completes_commands_and_flags(name, words, offered, tmp_path):
    script = """
        source <("$0" completions bash)
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        "$(complete -p "$1" | sed 's/.*-F \\([^ ]*\\).*/\\1/')" "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}"
    """
    (tmp_path / name).symlink_to(PROGRAM)
    shown = subprocess.check_output(["bash", "-c", script, tmp_path / name, name, *words.split()], text=True)
    assert shown.split() == [offered]
