"""What `make install` and `make deb` ship: units, settings, completion and the package's script."""

import re

import pytest

from harness import BINARY, ROOT, format_address
from harness.install import make, needs_release_build, output, shipped

pytestmark = needs_release_build


def files_under(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("prefix, etc", [("usr", "etc"), ("usr/local", "etc"), ("opt/a", "opt/a/etc")])
def test_install_follows_prefix_and_destdir(proxy, origin, folder, prefix, etc):
    stage = folder / "a stage"
    make("install", f"DESTDIR={stage}", f"PREFIX=/{prefix}")
    guides = [f"{prefix}/share/doc/headrace/{part}/{name}"
              for part in ("conf/examples", "docs") for name in files_under(ROOT / part)]
    assert files_under(stage) == sorted(guides + [
        f"{prefix}/share/doc/headrace/README.md",
        f"{etc}/headrace/proxy.ini", f"{etc}/logrotate.d/headrace", f"{prefix}/sbin/headrace",
        f"{etc}/fail2ban/filter.d/headrace.conf",
        f"{prefix}/lib/systemd/system/headrace.service", f"{prefix}/lib/systemd/system/headrace.socket",
        f"{prefix}/lib/sysusers.d/headrace.conf", f"{prefix}/share/bash-completion/completions/headrace",
        f"{prefix}/share/man/man8/headrace.8", f"{prefix}/share/man/man5/proxy.ini.5"])
    unit = (stage / prefix / "lib/systemd/system/headrace.service").read_text()
    assert f"ExecStart=/{prefix}/sbin/headrace -c /{etc}/headrace/proxy.ini\n" in unit
    assert f"ExecReload=/{prefix}/sbin/headrace reload -c /{etc}/headrace/proxy.ini\n" in unit
    assert f"EnvironmentFile=-/{etc}/headrace/environment\n" in unit
    proxy.configure()
    proxy.launch("-c", proxy.config, binary=stage / prefix / "sbin/headrace", cwd="/")
    assert origin.exchange(proxy.connect())[1].body == b"ok"
    make("uninstall", f"DESTDIR={stage}", f"PREFIX=/{prefix}")
    assert files_under(stage) == []


@pytest.mark.parametrize("setting", ["headrace/proxy.ini", "logrotate.d/headrace"])
def test_an_edited_file_survives_install_and_uninstall(folder, setting):
    make("install", f"DESTDIR={folder}")
    (folder / "etc" / setting).write_text("mine")
    for target in "install", "uninstall":
        make(target, f"DESTDIR={folder}")
        assert (folder / "etc" / setting).read_text() == "mine"


def test_the_shipped_file_answers_with_no_backend(proxy):
    proxy.start(shipped("conf/proxy.ini").replace(":8080", format_address(proxy.address)))
    assert b"Headrace is running" in proxy.connect().ask().body


def test_the_shipped_examples_are_valid(proxy, folder):
    text = re.sub(r"(?m)^#(?=\S)", "", shipped("conf/proxy.ini"))
    result = proxy.check(text.replace("/var/log/headrace", str(folder)))
    assert result.returncode == 0, result.stderr


def test_the_socket_unit_holds_the_shipped_port():
    assert (re.findall(r"(?m)^ListenStream=(\d+)$", shipped("systemd/headrace.socket"))
            == re.findall(r"(?m)^bind = :(\d+)$", shipped("conf/proxy.ini")) != [])


@pytest.mark.parametrize("line, offers", [
    ("pu", ["purge"]), ("purge --", ["--prefix", "--tag", "--all"]),
    ("re", ["reload", "renew"]), ("-c proxy.ini u", ["upgrade", "undrain"]), ("status --", ["--json"]),
    ("certificates --", ["--json", "--root"]), ("--si", ["--site"]),
    ("check -", ["-c"]), ("explain -X PO", ["POST"]),
    (f"check -c {ROOT}/conf/pro", [f"{ROOT}/conf/proxy.ini"]),
])
def test_bash_completes(line, offers):
    script = """. "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
                _headrace headrace "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
                printf '%s\\n' "${COMPREPLY[@]}" """
    said = output("bash", "-c", script, ROOT / "conf/completion.bash", "headrace", *line.split(" "))
    assert said.splitlines() == offers


def test_the_package_has_the_programs_version():
    version = output(BINARY, "--version").split()[1]
    assert shipped("debian/changelog").startswith(f"headrace ({version})")


def test_the_package_builds_with_the_programs_libraries():
    group = re.search(r"\[build\]\n([^[]*)", shipped("tests/tools/packages.txt"))[1]
    field = re.search(r"Build-Depends:\n((?: .*\n)+)", shipped("debian/control"))[1]
    needed = set(re.findall(r"(?m)^\w\S*", group)) - {"make", "gcc", "libc6-dev"}
    assert set(re.sub(r"\s", "", field).strip(",").split(",")) == needed | {"debhelper-compat(=13)"}


@pytest.mark.parametrize("action, stays", [("remove", True), ("upgrade", True), ("purge", False)])
def test_only_a_purge_deletes_the_certificates_and_the_cache(folder, action, stays):
    for name in "headrace", "other":
        (folder / "var/lib" / name / "certificates").mkdir(parents=True)
        (folder / "var/cache" / name / "entries").mkdir(parents=True)
    output(ROOT / "debian/headrace.postrm", action, DPKG_ROOT=str(folder))
    for place in folder / "var/lib", folder / "var/cache":
        assert (place / "headrace").exists() == stays and (place / "other").exists()


def configure_package(folder, old_version, state, upgrade_status=0, policy_status=0):
    """Runs postinst among stand-ins, and returns whether it asked for an upgrade and what it said."""
    for name, body in {
        "systemctl": f"echo {state}",
        "policy-rc.d": f"exit {policy_status}",
        "headrace": f'[ "$1" = upgrade ] || exit 1; : > {folder}/upgraded; exit {upgrade_status}',
    }.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    said = output(ROOT / "debian/headrace.postinst", "configure", old_version, PATH=str(folder))
    return (folder / "upgraded").exists(), said


@pytest.mark.parametrize("old_version, state, upgrades", [
    ("0.0.1", "active", True), ("0.0.1", "reloading", True),
    ("0.0.1", "inactive", False), ("", "active", False),
])
def test_a_new_package_upgrades_only_a_running_daemon(folder, old_version, state, upgrades):
    assert configure_package(folder, old_version, state) == (upgrades, "")


def test_a_failed_upgrade_is_told_and_does_not_fail_dpkg(folder):
    asked, said = configure_package(folder, "0.0.1", "active", upgrade_status=1)
    assert asked and "FAILED" in said and "old version is still serving" in said


def test_the_machines_policy_can_forbid_an_upgrade(folder):
    asked, said = configure_package(folder, "0.0.1", "active", policy_status=101)
    assert not asked and "old version is still serving" in said
