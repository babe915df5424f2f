"""What systemd's tools and logrotate make of the files that are shipped for them."""

import re

from harness import ROOT
from harness.install import make, needs_release_build, output, shipped

pytestmark = needs_release_build


def test_systemd_finds_no_fault_in_the_units(folder):
    make("install", f"PREFIX={folder}")
    units = sorted((folder / "lib/systemd/system").iterdir())
    said = output("systemd-analyze", "verify", "--recursive-errors=no", "--man=no", *units)
    assert "headrace" not in said


def test_the_service_has_an_exposure_of_at_most_2():
    said = output("systemd-analyze", "security", "--offline=true", ROOT / "systemd/headrace.service")
    assert float(re.search(r"Overall exposure level for headrace.service: ([\d.]+)", said)[1]) <= 2.0


def test_the_service_runs_as_the_user_that_is_created(folder):
    (folder / "etc").mkdir()
    said = output("systemd-sysusers", "--dry-run", f"--root={folder}", ROOT / "systemd/sysusers.conf")
    user = re.search(r"(?m)^User=(.+)$", shipped("systemd/headrace.service"))[1]
    assert f"Creating user '{user}'" in said


def test_logrotate_accepts_the_rule(folder):
    rule = folder / "rule"
    rule.write_text(shipped("conf/logrotate").replace("su headrace headrace", "su root root")
                    .replace("/var/log/headrace", str(folder)))
    rule.chmod(0o644)
    assert "error" not in output("logrotate", "--debug", "--state", folder / "state", rule)
