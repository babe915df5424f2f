"""A client of the admin port."""

import json
import re

from .waiting import eventually
from .wire import format_address

# It needs escaping in a metric's label, in JSON and in HTML.
HOSTILE = 'a"b\\c<i>é'


class Admin:
    def __init__(self, proxy):
        self.proxy = proxy
        self.address = proxy.reserve()
        self.section = f"[admin]\nbind = {format_address(self.address)}\n"

    def start(self, more="", **parts):
        return self.proxy.start(more=self.section + more, **parts).connect()

    def connect(self):
        return self.proxy.connect(self.address)

    def get(self, path):
        wire = self.connect()
        answer = wire.ask(f"GET {path}")
        wire.close()
        assert answer.status == 200
        return answer.body.decode()

    def status(self):
        return json.loads(self.get("/status"))

    def metrics(self):
        samples = re.findall(r"^headrace_(.+) (\S+)$", self.get("/metrics"), re.MULTILINE)
        assert len(dict(samples)) == len(samples)
        return {series: float(value) for series, value in samples}

    def reaches(self, series, value):
        """A request is counted just after its answer has left."""
        eventually(lambda: self.metrics().get(series) == value)

    def server(self, index=0):
        return self.status()["upstreams"][0]["servers"][index]
