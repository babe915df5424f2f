"""Names its kind in a field, after writing the target of each POST to the file that POST_LOG names."""

import os

POST_LOG = os.open(os.environ["POST_LOG"], os.O_WRONLY | os.O_APPEND)


def record(method, path):
    if method == "POST":
        os.write(POST_LOG, f"{path}\n".encode())


def wsgi(environment, start_response):
    record(environment["REQUEST_METHOD"], environment["PATH_INFO"])
    environment["wsgi.input"].read()
    start_response("200 OK", [("Content-Length", "0"), ("X-Kind", "gunicorn")])
    return []


async def asgi(scope, receive, send):
    record(scope["method"], scope["path"])
    await receive()
    await send({"type": "http.response.start", "status": 200,
                "headers": [(b"content-length", b"0"), (b"x-kind", b"uvicorn")]})
    await send({"type": "http.response.body"})
