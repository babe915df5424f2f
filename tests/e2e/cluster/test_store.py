"""Reaching the store, and going on without it."""

import re

import pytest

from harness import Certificate, eventually, format_address, headrace, needs_ipv6
from harness.dns import a
from harness.store import JOINED, PREFIX, SECRET, encode, section

ANSWER = "respond = 200 ok"
BACK = r"info: the store \S+ is back"


def warnings(proxy):
    return re.findall(r"warn: the store \S+ (.*)", str(proxy.error_log))


def join(proxy, store, url=None, **keys):
    proxy.start(answer=ANSWER, more=section(url or store.url, **keys)).error_log.wait_for(JOINED)


def test_an_encoded_password_and_a_database_are_used(proxy, idle_store):
    store = idle_store.start(password="p@ss:/ %")
    join(proxy, store, f"redis://:p%40ss%3A%2f%20%25@127.0.0.1:{store.port}/3")
    assert PREFIX + "epoch" in store.keys(database=3) and not store.keys()


def test_a_relative_socket_lies_beside_the_config(proxy, store):
    join(proxy, store, "unix:store.sock")


@needs_ipv6
def test_an_ipv6_address_is_reached(proxy, idle_store):
    store = idle_store.start("--bind", "::1")
    join(proxy, store, f"redis://[::1]:{store.port}")


def test_each_address_of_a_name_is_tried(proxy, store, dns):
    dns.serve(a("store.test", "127.0.0.2", "127.0.0.1", "127.0.0.3"))
    proxy.start(process=f"resolver = {format_address(dns.address)}",
                more=section(f"redis://store.test:{store.port}"))
    proxy.error_log.wait_for("joined the cluster")


def test_the_manuals_user_is_enough_and_keys_expire(proxy, store):
    store.add_user()
    join(proxy, store, f"{store.url}/1")
    for kind in "epoch", "members", "tickets:*":
        for key in eventually(lambda: store.keys(PREFIX + kind, database=1)):
            assert store("PTTL", key, database=1) > 0
    assert proxy.stop() == 0 and warnings(proxy) == []


@pytest.mark.parametrize("name, trusted, said", [
    ("store.test", True, "joined the cluster"),
    ("other.test", True, "fails at TLS .*name.*check tls_ca"),
    ("store.test", False, "fails at TLS .*check tls_ca")])
def test_tls_verifies_the_root_and_the_name(proxy, idle_store, authority, dns, name, trusted, said):
    store = idle_store.start(certificate=authority.issue(name))
    root = authority if trusted else Certificate(authority.folder)
    dns.serve(a("store.test", "127.0.0.1"))
    proxy.start(process=f"resolver = {format_address(dns.address)}",
                more=section(f"rediss://store.test:{store.port}", tls_ca=root.path))
    assert re.search(said, proxy.error_log.wait_for("the store|the cluster"))


@pytest.mark.parametrize("login, path, said", [
    ("", "", "wants a password"),
    (":wrong@", "", "refuses the user or the password"),
    ("nobody:right@", "", "refuses the user or the password"),
    (":right@", "/99", "has no such database")])
def test_a_bad_login_is_told_once_and_mended_by_a_reload(admin, proxy, idle_store, login, path, said):
    store = idle_store.start(password="right")
    admin.start(more=section(f"redis://{login}127.0.0.1:{store.port}{path}"))
    eventually(lambda: admin.status()["cluster"]["errors"]["connection"] >= 3)
    assert admin.status()["cluster"]["state"] == "refusing" and not store.keys()
    assert proxy.reload(more=section(f"redis://:right@127.0.0.1:{store.port}"))
    proxy.error_log.wait_for(JOINED)
    assert [line[:len(said)] for line in warnings(proxy)] == [said]


def test_neither_the_password_nor_the_secret_is_ever_shown(admin, service, proxy, idle_store):
    store = idle_store.start(password="hunter2")
    url = f"redis://:hunter2@127.0.0.1:{store.port}"
    service.start(log="level = debug", more=admin.section + section(url))
    proxy.error_log.wait_for(JOINED)
    service.configure(more=admin.section + section(url.replace("2@", "22@"), secret=SECRET + "2"))
    results = [service.command("reload"), service.command("status"), headrace("check", "-c", proxy.config),
               headrace("explain", "-c", proxy.config, "http://a.test/")]
    proxy.error_log.wait_for("refuses the user or the password")
    said = "".join(each.stdout + each.stderr for each in results)
    said += admin.get("/status") + admin.get("/metrics") + str(proxy.error_log)
    assert "changed cluster: store, secret" in said and "hunter2" not in said and SECRET not in said


def test_the_daemon_starts_without_its_store_and_joins_later(admin, proxy, idle_store):
    client = admin.start(answer=ANSWER, more=idle_store.section())
    eventually(lambda: admin.status()["cluster"]["errors"]["connection"] >= 3)
    assert client.ask().status == 200 and admin.status()["cluster"]["state"] == "away"
    idle_store.start()
    proxy.error_log.wait_for(BACK)
    assert warnings(proxy) == [
        "is away (Connection refused); start it, or correct `store`. Until then this machine goes on alone"]


@pytest.mark.parametrize("outage, said", [("stopped", "is away"), ("frozen", "is too slow"),
                                          ("full", "is full .*raise its maxmemory")])
def test_an_outage_is_told_once_and_delays_no_request(admin, proxy, store, outage, said):
    client = admin.start(answer=ANSWER, more=store.section())
    proxy.error_log.wait_for(JOINED)
    with getattr(store, outage)():
        assert client.ask().status == 200
        proxy.error_log.wait_for(said)
        eventually(lambda: outage == "frozen" or sum(admin.status()["cluster"]["errors"].values()) >= 3)
        assert client.ask().status == 200 and admin.metrics()["cluster_store_up"] == 0
    proxy.error_log.wait_for(BACK)
    assert admin.metrics()["cluster_store_up"] == 1
    assert len([line for line in warnings(proxy) if "is loading" not in line]) == 1


@pytest.mark.parametrize("harm, cure, said", [
    ("ACL SETUSER default -eval", "ACL SETUSER default +eval", "denies a command"),
    ("ACL SETUSER default -zadd", "ACL SETUSER default +zadd", "denies a script's command"),
    ("ACL SETUSER default resetkeys", "ACL SETUSER default allkeys", "denies a command"),
    ("REPLICAOF 127.0.0.1 {port}", "REPLICAOF NO ONE", "is a read-only replica")])
def test_a_refusal_is_told_once(admin, proxy, store, harm, cure, said):
    admin.start(more=store.section())
    proxy.error_log.wait_for(JOINED)
    store(*harm.format(port=proxy.reserve()[1]).split())
    eventually(lambda: admin.status()["cluster"]["errors"]["refused"] >= 4)
    assert not re.search(BACK, str(proxy.error_log))
    store(*cure.split())
    proxy.error_log.wait_for(BACK)
    assert [line for line in warnings(proxy) if line.startswith(said)] == warnings(proxy)[:1] != []


@pytest.mark.parametrize("lose", [lambda store: store("FLUSHALL"), lambda store: store.restart()],
                         ids=["flushed", "restarted"])
def test_a_store_that_lost_its_data_is_refilled(admin, proxy, store, lose):
    admin.start(more=store.section(), process="tls_ticket_lifetime = 7d")
    keys = eventually(lambda: (found := store.keys(PREFIX + "tickets:*"))[1:] and found)
    lose(store)
    proxy.error_log.wait_for("has lost its data")
    eventually(lambda: store("EXISTS", PREFIX + "members", *keys) == 1 + len(keys))
    assert admin.metrics()["cluster_store_data_losses_total"] == 1


def test_a_reload_keeps_the_connection_unless_the_store_changes(admin, proxy, store):
    admin.start(more=store.section())
    proxy.error_log.wait_for(JOINED)
    assert proxy.reload(more=admin.section + store.section(sync_interval="30ms"))
    cluster = admin.status()["cluster"]
    eventually(lambda: admin.status()["cluster"]["commands"] > cluster["commands"])
    assert admin.metrics()["cluster_store_connections_total"] == 1
    assert proxy.reload(more=admin.section + store.section(name="other"))
    eventually(lambda: store.keys("other:1:epoch"))
    assert proxy.reload(more=admin.section)
    eventually(lambda: store("CLIENT", "LIST").count(b"\n") == 1)
    assert "cluster" not in admin.status() and "cluster" not in admin.get("/metrics")


def test_a_stop_does_not_wait_for_a_frozen_store(proxy, store):
    join(proxy, store, sync_interval="1m")
    with store.frozen():
        assert proxy.stop() == 0
    assert warnings(proxy) == [], "it waited until the reply was overdue"


@pytest.mark.parametrize("reply, said", [
    (b"HTTP/1.1 400 Bad Request\r\n\r\n", "is not understood .*no reply in RESP2"),
    (b"%1\r\n+a\r\n+b\r\n", "is not understood"),
    (b":12x\r\n", "is not understood"),
    (b"+OK\r\n" * 50, "is not understood"),
    (b"*2147483647\r\n", "too long or too deep"),
    (b"$9223372036854775807\r\n", "too long or too deep"),
    (b"*1\r\n" * 100, "too long or too deep"),
    (b"+" + b"x" * 5000, "too long or too deep"),
    (b"-LOADING \x1b[2J\xff\t\r\n", r"is loading its data \(LOADING \?\[2J\?\?\); wait"),
    (b"-ERR your password is hunter2\r\n", "refuses a command; see its log")])
def test_a_hostile_reply_costs_only_the_connection(proxy, mock_store, reply, said):
    mock_store.answer = lambda words: reply if words[0] == b"GET" else None
    proxy.start(answer=ANSWER, more=section(mock_store.url.replace("//", "//:hunter2@")))
    assert re.search(said, proxy.error_log.wait_for("warn: the store"))
    assert proxy.connect().ask().status == 200


@pytest.mark.parametrize("reply", [b":7\r\n", b"$-1\r\n", b"*-1\r\n", encode(""), encode([[], ["a"], "b"]),
                                   b"*3\r\n:1\r\n$-1\r\n-ERR\r\n"])
def test_replies_of_any_type_are_survived(admin, mock_store, reply):
    mock_store.answer = lambda words: reply
    admin.start(more=section(mock_store.url))
    eventually(lambda: admin.status()["cluster"]["commands"] > 15)
    assert admin.status()["cluster"]["machines"] == []
