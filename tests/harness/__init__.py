"""A test plays both the client and the origin, in turn, with the real program between them."""

from .backend import Backend, answerers, servers, state_change
from .certificates import Certificate
from .daemon import BINARY, ROOT, Proxy, headrace
from .messages import CHUNKED, LAST_CHUNK, UPGRADE, Message, chunk, request, response
from .origin import Origin
from .service import Service
from .waiting import PATIENCE, background, eventually, takes_at_least
from .wire import Cut, Wire, format_address, needs_ipv6

__all__ = [
    "BINARY", "CHUNKED", "Cut", "LAST_CHUNK", "Message", "Origin", "PATIENCE", "Proxy", "ROOT", "UPGRADE",
    "Wire", "background", "chunk", "eventually", "headrace", "needs_ipv6", "request", "response",
    "format_address", "takes_at_least",
    "Backend", "answerers", "servers", "state_change",
    "Service",
    "Certificate",
]
