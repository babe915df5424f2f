"""Waits. None but takes_at_least judges by the clock, and load cannot fail that one."""

import os
import threading
import time
from concurrent.futures import Future
from contextlib import contextmanager

# Seconds after which a wait counts as a hang.
PATIENCE = float(os.environ.get("HEADRACE_PATIENCE", 20))


def background(function, *arguments):
    """Calls the function on a thread, for sends too large to finish before the other side reads."""
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def eventually(condition):
    """Polls for what gives no event, and returns the first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


@contextmanager
def takes_at_least(seconds):
    start = time.monotonic()
    yield
    assert time.monotonic() - start >= seconds
