import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

PROGRAM = """
import hashlib, signal, time
from concurrent.futures import ThreadPoolExecutor
from graphcast_lite.cli import interrupts

interrupts.GRACE_SECONDS = {grace}
signal.signal(signal.SIGINT, signal.default_int_handler)

def ready():
    print(flush=True)

def native_code():
    ready()
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2 * 10**9)

def stalled_thread():
    thread = ThreadPoolExecutor()
    waiting = thread.submit(time.sleep, 600)
    ready()
    waiting.result()

def finalizer():
    class Slow:
        def __del__(self):
            ready()
            time.sleep(600)
    Slow()
    while True:
        time.sleep(0.01)

def another_error():
    try:
        ready()
        time.sleep(600)
    except KeyboardInterrupt:
        time.sleep(0.1)
        raise ImportError

def own_handler():
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: None)
    ready()
    time.sleep(1)

with interrupts.prompt_interrupts():
    {where}()
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    ("where", "grace", "status"),
    [
        ("native_code", 0.2, 130),
        ("stalled_thread", 0.2, 130),
        ("finalizer", 600, 130),
        ("another_error", 600, 130),
        ("own_handler", 0.2, 0),
    ],
)
def test_a_signal_ends_the_program_quietly_unless_it_has_its_own_handler(
    number, where, grace, status
):
    command = [sys.executable, "-c", PROGRAM.format(where=where, grace=grace)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as program:
        try:
            program.stdout.readline()
            program.send_signal(number)
            _, printed = program.communicate(timeout=60)
        finally:
            program.kill()
    assert (program.returncode, printed) == (status, b"")
