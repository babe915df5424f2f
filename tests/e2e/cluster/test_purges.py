"""A purge reaches every machine."""

import os
import re
import signal
from contextlib import ExitStack

import pytest

from harness import eventually, response
from harness.store import JOINED, PREFIX

STREAM = PREFIX + "purges"
PATHS = ["/a", "/b/1", "/b/2", "/c"]


class Cache:
    """A machine whose cache holds PATHS, of which the last has a tag."""

    def __init__(self, fleet, origin, more="", **keys):
        self.origin, self.store = origin, fleet.store
        self.parts = dict(route="cache = on", more=f"{more}\n{fleet.store.section(**keys)}")
        self.machine = fleet.add()
        self.start()
        self.fill()

    def start(self):
        self.machine.start(**self.parts).proxy.error_log.wait_for(JOINED)
        # That line is logged before the first reading of the stream is sent. A purge ahead of that reading
        # would count as one from before the machine joined, and empty its cache.
        self.hear_from_the_store()
        self.store("PING")
        self.hear_from_the_store()
        self.client = self.machine.proxy.connect()

    def stop(self):
        self.client.close()
        assert self.machine.proxy.stop() == 0

    def fill(self):
        for path in set(PATHS) - self.held():
            self.client.send(f"GET {path} HTTP/1.1\r\nHost: example.test\r\n\r\n")
            fields = ["Cache-Control: max-age=600", *["Cache-Tag: t"] * (path == "/c")]
            self.origin.next_request().wire.send(response("200 OK", *fields, body="ok"))
            self.client.read_response()

    def held(self):
        return {path for path in PATHS
                if self.client.ask(f"GET {path}", "Cache-Control: only-if-cached").status == 200}

    def comes_to_hold(self, *paths):
        return eventually(lambda: self.held() == set(paths))

    def purge(self, *words):
        result = self.machine.command("purge", *words)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def hear_from_the_store(self):
        """The thread that answers this reads in the same turn whatever the store has already sent it."""
        assert self.machine.command("status").returncode == 0


@pytest.fixture
def caches(fleet, origin):
    return lambda count, **options: [Cache(fleet, origin, **options) for _ in range(count)]


def await_entries(store, count):
    eventually(lambda: store("XLEN", STREAM) == 1 + count)


def await_reading(store):
    """Until the one machine that runs has dealt with all that the stream holds."""
    store("CONFIG", "RESETSTAT")
    eventually(lambda: re.search(rb"cmdstat_xrange:calls=([3-9]|\d\d)", store("INFO", "commandstats")))


def test_each_kind_of_purge_reaches_the_others_and_the_store_learns_no_url(caches, store):
    one, *others = caches(3)
    assert "other machines follow" in one.purge("http://example.test/a")
    assert all(each.comes_to_hold("/b/1", "/b/2", "/c") for each in others)
    others[0].purge("--tag", "t")
    assert one.comes_to_hold("/b/1", "/b/2")
    one.purge("--prefix", "example.test/b/1")
    assert others[1].comes_to_hold("/b/2")
    one.purge("--all")
    assert all(each.comes_to_hold() for each in others)
    assert "example" not in str(store("XRANGE", STREAM, "-", "+"))


def test_a_machine_that_was_cut_off_catches_up_and_keeps_the_rest(caches, store):
    one, other = caches(2)
    with other.machine.proxy.frozen():
        for number in range(20):
            one.purge(f"http://example.test/{number}")
        one.purge("http://example.test/a")
        await_entries(store, 21)
    assert other.comes_to_hold("/b/1", "/b/2", "/c")


@pytest.mark.parametrize("outage", ["stopped", "full"])
def test_a_purge_during_an_outage_follows_it_even_through_an_upgrade(caches, store, outage):
    one, other = caches(2)
    with getattr(store, outage)():
        one.purge("http://example.test/a")
        one.machine.upgrade()
    assert other.comes_to_hold("/b/1", "/b/2", "/c")


def test_a_machine_that_has_missed_too_much_empties_its_cache(caches, store):
    one, other = caches(2)
    with other.machine.proxy.frozen():
        for path in "/x", "/y":
            one.purge(f"http://example.test{path}")
        await_entries(store, 2)
        store("XTRIM", STREAM, "MAXLEN", 1)
    assert other.comes_to_hold()
    other.machine.proxy.error_log.wait_for("emptying the cache")


def test_an_empty_store_costs_only_a_machine_that_was_behind_its_cache(caches, store):
    one, current, behind = caches(3)
    with behind.machine.proxy.frozen():
        one.purge("http://example.test/a")
        assert current.comes_to_hold("/b/1", "/b/2", "/c")
        one.hear_from_the_store()
        store.restart()
    assert behind.comes_to_hold()
    one.purge("--tag", "t")
    assert current.comes_to_hold("/b/1", "/b/2") and one.held() == {"/b/1", "/b/2"}


def test_a_machine_is_not_behind_for_a_purge_of_its_own_that_it_had_not_read_back(caches, store):
    (one,), (other,) = caches(1, sync_interval="1m"), caches(1)
    for path in "/a", "/b/1":
        one.purge(f"http://example.test{path}")
    assert other.comes_to_hold("/b/2", "/c")
    one.hear_from_the_store()
    with one.machine.proxy.frozen():
        store.restart()
        await_entries(store, 1)
        other.purge("--tag", "t")
        await_entries(store, 2)
    assert one.comes_to_hold("/b/2")


def test_a_purge_of_its_own_does_not_cover_an_earlier_one_that_a_machine_had_not_read(caches, store):
    (one,), (other,) = caches(1, sync_interval="1m"), caches(1)
    other.purge("http://example.test/a")
    await_entries(store, 1)
    one.purge("http://example.test/b/1")
    assert other.comes_to_hold("/b/2", "/c")
    store.restart()
    one.machine.proxy.error_log.wait_for("has lost its data")
    await_entries(store, 2)
    one.machine.proxy.reload(**one.parts | dict(more=store.section()))
    assert one.comes_to_hold()


def test_a_lost_purge_is_named_although_another_has_waited_for_the_new_store(caches, store):
    one, behind = caches(2)
    with behind.machine.proxy.frozen():
        one.purge("http://example.test/a")
        await_entries(store, 1)
        store.stop()
        one.purge("http://example.test/x")
        store.start()
        eventually(lambda: store("XLEN", STREAM) > 1)
    assert eventually(lambda: "/a" not in behind.held())


def test_a_lost_purge_is_named_by_a_machine_that_has_started_since(caches, store):
    one, behind = caches(2)
    with behind.machine.proxy.frozen():
        one.purge("http://example.test/a")
        await_entries(store, 1)
        one.stop()
        one.start()
        await_reading(store)
        store.restart()
    assert behind.comes_to_hold()


def test_a_purge_that_was_rolled_back_reaches_a_machine_that_never_saw_it(caches, store):
    one, behind = caches(2)
    with behind.machine.proxy.frozen():
        store("SAVE")
        one.purge("http://example.test/a")
        await_entries(store, 1)
        await_reading(store)
        store.restart()
    assert behind.comes_to_hold()


def test_a_stop_tells_of_the_purges_that_it_takes_with_it(caches, store):
    one, = caches(1)
    store.stop()
    one.purge("http://example.test/a")
    one.stop()
    one.machine.proxy.error_log.wait_for("warn: 1 purge may not have reached the store")


def test_a_store_that_was_rolled_back_is_noticed(caches, store):
    one, other = caches(2)
    one.purge("http://example.test/a")
    assert other.comes_to_hold("/b/1", "/b/2", "/c")
    with other.machine.proxy.frozen():
        (first, _), (second, _) = store("XRANGE", STREAM, "-", "+")
        roll_back = "redis.call('DEL', KEYS[1]) redis.call('XADD', KEYS[1], ARGV[1], 'p', '')"
        store("EVAL", roll_back, 1, STREAM, first)
        one.purge("--tag", "t")
        eventually(lambda: store("XRANGE", STREAM, second, second))
    assert other.comes_to_hold()


def test_an_entry_that_does_not_open_empties_the_cache(caches, store):
    cache, = caches(1)
    eventually(lambda: store("XLEN", STREAM))
    store("XADD", STREAM, store("XRANGE", STREAM, "-", "+")[0][0].replace(b"-0", b"-1"), "p", "forged")
    assert cache.comes_to_hold()


def test_a_disk_cache_gets_the_purges_that_it_missed_while_stopped_and_no_others(caches, store):
    one, other = caches(2, more="[cache]\ndisk = 8m\nfolder = cache")
    one.purge("--all")
    assert other.comes_to_hold()
    other.fill()
    position = other.machine.folder / "cache/headrace.cluster"
    eventually(lambda: position.exists() and position.read_text().split()[3:4] == ["1"])
    other.stop()
    one.purge("http://example.test/a")
    other.start()
    assert other.comes_to_hold("/b/1", "/b/2", "/c")


def test_a_successor_gets_a_purge_that_its_predecessor_has_read_first(caches, store, origin):
    one, other = caches(2, more="[cache]\ndisk = 8m\nfolder = cache")
    position = other.machine.folder / "cache/headrace.cluster"
    eventually(position.exists)
    lingering = origin.receives(other.client)
    with ExitStack() as frozen:
        with store.stopped():
            other.machine.upgrade()
            other.client = other.machine.proxy.connect()
            other.fill()
            os.kill(successor := other.machine.pid(), signal.SIGSTOP)
            frozen.callback(os.kill, successor, signal.SIGCONT)
        one.purge("http://example.test/a")
        eventually(lambda: position.read_text().split()[3:4] == ["1"])
    lingering.answer()
    assert other.comes_to_hold("/b/1", "/b/2", "/c")


def test_an_entry_that_is_too_large_empties_the_cache_and_is_not_read_again(caches, store):
    first, second = caches(2)
    epoch = store("XREVRANGE", STREAM, "+", "-", "COUNT", 1)[0][0].split(b"-")[0]
    store("XADD", STREAM, epoch + b"-1", "p", b"x" * (9 << 20))
    first.comes_to_hold()
    second.comes_to_hold()
    await_entries(store, 2)
    second.fill()
    first.purge("--tag", "t")
    second.comes_to_hold(*PATHS[:-1])
    assert "is not understood" not in str(second.machine.proxy.error_log)
