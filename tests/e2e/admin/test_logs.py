"""The access log and the error log."""

import re
import signal
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import pytest

from harness import CHUNKED, LAST_CHUNK, chunk, eventually, format_address, request, response

QUOTED = r'"((?:[^"\\]|\\.)*)"'
COMBINED = re.compile(rf"(\S+) - - \[([^]]+)\] {QUOTED} (\d{{3}}) (\d+|-) {QUOTED} {QUOTED}")


def next_entry(proxy):
    line = proxy.access_log.wait_for()
    assert COMBINED.fullmatch(line)
    return COMBINED.fullmatch(line).groups()


def holds(path, text):
    return eventually(lambda: path.exists() and text in path.read_text())


def test_the_default_is_the_combined_format_on_stdout(proxy, client, origin):
    origin.exchange(client, request("POST /a?b", "Referer: /from", "User-Agent: agent/1", body="abc"),
                    response("201 Created", body="hello"))
    address, time, *rest = next_entry(proxy)
    assert (address, *rest) == ("127.0.0.1", "POST /a?b HTTP/1.1", "201", "5", "/from", "agent/1")
    assert datetime.strptime(time, "%d/%b/%Y:%H:%M:%S %z")


def test_missing_fields_are_dashes(proxy, client, origin):
    origin.exchange(client, request(version="1.0"), response("200 OK", CHUNKED) + chunk("abc") + LAST_CHUNK)
    assert next_entry(proxy)[2:] == ("GET / HTTP/1.0", "200", "3", "-", "-")


def test_a_clients_text_stays_inside_its_quotes(proxy, client, origin):
    text = '"\\\xff\x9b%s'
    origin.exchange(client, request(f"GET /{text}", f"Referer: {text}", f"User-Agent: a\t{text}"))
    _, _, line, _, _, referer, agent = next_entry(proxy)
    assert all(value.isascii() and value.isprintable() for value in (line, referer, agent))
    decoded = [value.encode().decode("unicode_escape") for value in (line, referer, agent)]
    assert decoded == [f"GET /{text} HTTP/1.1", text, f"a\t{text}"]


def test_a_refusal_is_logged_as_one_line(proxy, client):
    assert client.ask("GET /\x1b[2J\rx").status == 400
    entry = next_entry(proxy)
    assert entry[3] == "400" and entry[2].isprintable()


def test_a_tunnel_is_logged(proxy, client, origin):
    origin.tunnel(client).close()
    client.close()
    assert next_entry(proxy)[3] == "101"


def test_every_workers_lines_are_whole_and_written_by_the_exit(proxy):
    proxy.start(workers=3, answer="respond = 200 ok")
    clients = [proxy.connect() for _ in range(3)]
    for client in clients:
        client.send(request() * 100, request("GET /", "Connection: close"))
    for client in clients:
        client.read_to_end()
        client.close()
    proxy.stop()
    assert len(proxy.access_log.lines) == 303 and all(map(COMBINED.fullmatch, proxy.access_log.lines))


def test_the_access_log_can_be_off(proxy, origin):
    origin.exchange(proxy.start(log="access = off").connect(), request("GET /", "Connection: close"))
    proxy.stop()
    assert proxy.access_log.lines == []


def test_a_log_that_is_turned_off_is_completed_and_closed(proxy, folder):
    def is_open():
        with suppress(FileNotFoundError):  # one was closed meanwhile
            return log in {link.readlink() for link in Path(f"/proc/{proxy.process.pid}/fd").iterdir()}
        return True

    log = folder.resolve() / "access.log"
    client = proxy.start(log="access = access.log", answer="respond = 200").connect()
    client.ask("GET /before")
    assert is_open() and proxy.reload(log="access = off", answer="respond = 200")
    eventually(lambda: not is_open())
    assert "/before" in log.read_text()
    assert proxy.reload(log="access = access.log", answer="respond = 200")
    client.ask("GET /after")
    holds(log, "/after")


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGHUP])
def test_a_log_file_is_appended_to_and_can_be_rotated(proxy, folder, number):
    log = folder / "access.log"
    log.write_text("earlier\n")
    client = proxy.start(log="access = access.log", answer="respond = 200").connect()
    client.ask("GET /before")
    holds(log, "/before")
    rotated = log.rename(folder / "access.log.1")
    proxy.signal(number)
    eventually(lambda: client.ask("GET /after") and log.exists() and "/after" in log.read_text())
    assert rotated.read_text().startswith("earlier\n") and "/before" not in log.read_text()


def test_the_error_log_can_be_a_file(proxy, folder):
    address = format_address(proxy.reserve())
    proxy.configure(log="error = error.log", server=address)
    proxy.launch("-c", proxy.config, ready=None)
    holds(folder / "error.log", "ready")
    proxy.connect().ask()
    assert holds(folder / "error.log", address)


def test_level_hides_what_is_less_grave(proxy):
    proxy.configure(log="level = error", answer="respond = 200")
    proxy.launch("-c", proxy.config, ready=None)
    eventually(lambda: not proxy.refuses())
    assert proxy.connect().ask("GET /", "Connection: close").status == 200
    proxy.stop()
    assert proxy.error_log.lines == []


def test_a_full_disk_stops_no_request(proxy):
    client = proxy.start(log="access = /dev/full", answer="respond = 200").connect()
    assert {client.ask("GET /" + "a" * 4000).status for _ in range(300)} == {200}


def test_a_configs_warnings_and_errors_are_logged_each_at_its_own_level(proxy):
    assert not proxy.start().reload(workers=2, listener="backlgo = 5")
    assert re.search(r'\bwarn: \S+proxy.ini:2: "workers"', str(proxy.error_log))
    assert re.search(r'\berror: \S+proxy.ini:\d+: unknown key "backlgo"', str(proxy.error_log))
    assert "warning" not in str(proxy.error_log)
