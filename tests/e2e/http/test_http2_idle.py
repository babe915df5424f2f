"""An idle client's session sleeps in a few hundred bytes, and carries on when something happens."""

from pathlib import Path

import pytest
from hpack import Decoder, Encoder

from harness import eventually, format_address
from harness.frames import (
    ACK,
    DATA,
    END_HEADERS,
    END_STREAM,
    GOAWAY,
    HEADERS,
    PING,
    SETTINGS,
    RawPeer,
    frame,
    word,
)
from harness.http2 import request_fields

CROWD, MOST_KIB_EACH = 300, 4
FIELDS = [("user-agent", "a-browser/" * 10), ("cookie", "session=" + "7" * 32),
          *((f"x-field-{number}", "some value") for number in range(10))]


class Browser(RawPeer):
    def __init__(self, wire):
        super().__init__(wire)
        self.encoder, self.decoder, self.stream = Encoder(), Decoder(), -1

    def ask(self, count):
        """That many requests at once. Returns the last one's fields and body."""
        for _ in range(count):
            self.stream += 2
            block = self.encoder.encode([*request_fields("GET /"), *FIELDS])
            self.wire.send(frame(HEADERS, END_HEADERS | END_STREAM, self.stream, block))
        self.heard.clear()
        while sum(got.kind == DATA and got.flags & END_STREAM for got in self.heard) < count:
            self.read_frame()
        heads = [dict(self.decoder.decode(got.payload)) for got in self.heard if got.kind == HEADERS]
        return heads[-1], self.heard[-1].payload.decode()


def gather_crowd(proxy):
    """Returns once they are asleep. Each has had several streams at once, and large frames."""
    def arrive():
        browser = Browser.connect(proxy)
        browser.wait_for(SETTINGS, 0)
        browser.wire.send(frame(SETTINGS, ACK, 0))
        browser.ask(4)
        return browser

    proxy.start(answer="respond = 200 {header.Cookie}", route="set_response_header = X-Large: " + "~" * 9000)
    if proxy.is_sanitized():
        pytest.skip("a sanitizer keeps what was freed")
    arrive()
    before_kib = proxy.memory_kib("RssAnon")
    crowd = [arrive() for _ in range(CROWD)]
    eventually(lambda: proxy.memory_kib("RssAnon") - before_kib < MOST_KIB_EACH * CROWD)
    return crowd


def test_idle_clients_take_little_and_are_served_again(proxy):
    for browser in gather_crowd(proxy):
        fields, body = browser.ask(1)
        assert (fields[":status"], body) == ("200", dict(FIELDS)["cookie"])


def test_sleepers_are_sent_away_without_all_being_awake_at_once(proxy):
    crowd = gather_crowd(proxy)
    Path(f"/proc/{proxy.process.pid}/clear_refs").write_text("5")  # Resets the peak.
    before_kib = proxy.memory_kib()
    assert proxy.reload(bind=format_address(proxy.reserve()))
    for browser in crowd:
        browser.wait_for(PING, 0)
        assert browser.wait_for(GOAWAY, 0).payload == word(browser.stream) + word(0)
    assert proxy.memory_kib("VmHWM") - before_kib < MOST_KIB_EACH * CROWD
