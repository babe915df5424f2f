"""Bodies that wait in line for their worker's time all arrive. tests/unit counts the work of a turn."""

import gzip
import random

import pytest

from harness import background

TEXT = random.Random(1).randbytes(4000) * 250
GZIP = "Accept-Encoding: gzip"


@pytest.mark.parametrize("version", [2, 3])
def test_streams_of_one_connection_finish_beside_each_other(pairing, folder, version):
    (folder / "long.txt").write_bytes(TEXT * 2)
    (folder / "plain.bin").write_bytes(TEXT[:200_000])
    client = pairing(version, 1).start(answer="files = .", route="compress = on")
    packed = [client.request("GET /long.txt", GZIP) for _ in range(8)]
    plain = [client.request("GET /plain.bin") for _ in range(3)]
    assert all(one.read_message().body == TEXT[:200_000] for one in plain)
    assert all(gzip.decompress(one.read_message().body) == TEXT * 2 for one in packed)


def test_copies_that_the_cache_compresses_at_once_are_whole(pairing):
    pair = pairing(1, 1)
    client = pair.start(route="cache = on\ncompress = on")
    paths = [f"/{number}" for number in range(6)]
    for path in paths:
        near, far = pair.begin(client, f"GET {path}")
        sending = background(lambda: far.answer(TEXT, 200, "Content-Type: text/plain",
                                                "Cache-Control: max-age=600"))
        assert near.read_message().body == TEXT
        sending.result()
    clients = [pair.connect() for _ in paths]
    with pair.proxy.frozen():
        streams = [one.request(f"GET {path}", GZIP) for one, path in zip(clients, paths)]
    assert all(gzip.decompress(one.read_message().body) == TEXT for one in streams)
