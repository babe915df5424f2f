"""The real applications and the browser of tests/interop."""

import os
from pathlib import Path

APPS = Path(__file__).parents[1] / "interop/apps"
ENVIRONMENT = os.environ | {"NODE_PATH": "/usr/share/nodejs"}


def chromium(folder):
    """The command for a headless browser that resolves no name, and keeps its profile in `folder`."""
    return ["chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
            "--disable-background-networking", "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", f"--user-data-dir={folder}/browser",
            *(["--no-sandbox"] if os.geteuid() == 0 else [])]
