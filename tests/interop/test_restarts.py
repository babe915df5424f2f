"""Real backends die and come back under load.

Their responses are a head alone: one that is cut after its first byte cannot be tried again.
"""

import itertools
import os
import signal
import subprocess
import threading
from collections import Counter

import pytest

from harness import PATIENCE, background, eventually, format_address
from harness.apps import APPS

COMMANDS = {
    "gunicorn": "gunicorn -k gthread --threads 4 -b 127.0.0.1:{port} post_log:wsgi",
    "uvicorn": "uvicorn --lifespan off --no-access-log --port {port} post_log:asgi",
    "node": "node post_log.js {port}",
}


class Application:
    def __init__(self, kind, address, post_log):
        self.kind, self.address, self.post_log = kind, address, post_log
        self.start()

    def start(self):
        self.process = subprocess.Popen(COMMANDS[self.kind].format(port=self.address[1]).split(),
                                        cwd=APPS, start_new_session=True,
                                        env=os.environ | {"POST_LOG": str(self.post_log)})

    def kill(self):
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait(PATIENCE)


@pytest.fixture
def post_log(folder):
    (folder / "post_log").touch()
    return folder / "post_log"


@pytest.fixture
def applications(proxy, post_log):
    started = [Application(kind, proxy.reserve(), post_log) for kind in COMMANDS]
    yield started
    for application in started:
        application.kill()


def test_killing_each_backend_in_turn_fails_no_get_and_repeats_no_post(proxy, applications, post_log):
    eventually(lambda: not any(proxy.refuses(one.address) for one in applications))
    proxy.start(workers=2, log="access = off", upstream="fail_timeout = 50ms",
                server="\nserver = ".join(format_address(one.address) for one in applications))
    done, numbers, answers = threading.Event(), itertools.count(), []

    def load(method):
        client = proxy.connect()
        while not done.wait(0.002):
            target = f"/{next(numbers)}"
            got = client.ask(f"{method} {target}", body="a" if method == "POST" else None)
            answers.append((method, target, got.status, got["X-Kind"]))
            if got["Connection"] == "close":
                client = proxy.connect()

    def await_answers(*kinds):
        start = len(answers)
        eventually(lambda: all(sum(answer[3] == kind for answer in answers[start:]) >= 30 for kind in kinds))

    loads = [background(load, method) for method in ["GET", "POST"] * 4]
    try:
        await_answers(*COMMANDS)
        for application in applications:
            application.kill()
            await_answers(*COMMANDS.keys() - {application.kind})
            application.start()
            await_answers(application.kind)
    finally:
        done.set()
    for one in loads:
        one.result(PATIENCE)

    outcomes = Counter((method, status) for method, _, status, _ in answers)
    arrived = Counter(post_log.read_text().split())
    print(f"{dict(outcomes)}; {len(arrived)} POSTs arrived")
    assert outcomes.keys() <= {("GET", 200), ("POST", 200), ("POST", 502)}
    assert set(arrived.values()) == {1}
    assert all(target in arrived
               for method, target, status, _ in answers if (method, status) == ("POST", 200))
