"""Times `headrace reload` of a large file while requests flow."""

import subprocess
import time
from http.client import HTTPConnection

from contenders import Contender, Setup
from processes import Void
from rig import LOOPBACK, PATIENCE_SECONDS, Proxy

ROUTES = 10_000
ROUTES_PER_HOST = 10


def config(contender: Contender, setup: Setup, edition: int) -> str:
    """Each edition moves every path, and has a route that tells which edition is serving."""
    text = contender.configure(setup)
    routes = [f"[route edition]\npath = /edition\nrespond = 200 {edition}\n"]
    routes += [f"[route r{number}]\nhost = site{number // ROUTES_PER_HOST}.example.com\n"
               f"path = /v{edition}/service{number}\nupstream = origin\n"
               for number in range(ROUTES - len(routes) - text.count("[route "))]
    return "\n".join([text, *routes])


def serving_edition(proxy: Proxy) -> str:
    connection = HTTPConnection(LOOPBACK, proxy.setup.port, PATIENCE_SECONDS)
    try:
        connection.request("GET", "/edition")
        return connection.getresponse().read().decode().strip()
    finally:
        connection.close()


def reload_ms(contender: Contender, proxy: Proxy, edition: int) -> float:
    """From starting the command to its exit, by when the new file must be serving."""
    path = proxy.setup.folder / "config"
    path.write_text(config(contender, proxy.setup, edition))
    start = time.monotonic()
    result = subprocess.run([contender.program, "reload", "-c", path],
                            capture_output=True, text=True, check=False)
    elapsed = time.monotonic() - start
    if result.returncode != 0:
        raise Void(f"{proxy.name} did not reload: {result.stdout}{result.stderr}")
    if serving_edition(proxy) != str(edition):
        raise Void(f"{proxy.name} reported a reload, but serves the old file")
    return elapsed * 1000
