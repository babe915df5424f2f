"""A server's certificate that expires while its sessions are being resumed."""

import ssl
import time
from contextlib import suppress

from harness import eventually, request, response

DAY_S = 24 * 60 * 60


def test_resuming_does_not_outlast_the_certificate(proxy, new_origin, authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    origin = new_origin(tls=context)
    client = proxy.start(server=f"https://{origin.address}",
                         upstream=f"tls_ca = {authority.path}\nretries = 0").connect()
    leaf = authority.issue("127.0.0.1", days=(-1, 4 / DAY_S))
    context.load_cert_chain(leaf.path, leaf.key_path)
    origin.exchange(client, answer=response("200 OK", "Connection: close", body=""))
    eventually(lambda: time.time() > leaf.expiry + 1)
    client.send(request())
    with suppress(OSError):
        origin.next_request().wire.send(response(body=""))
    assert client.read_response().error == "tls_certificate_error"
