"""Routes that a check would have to compare in pairs, and regexes that a request would have to try in turn.

# stands for a route's number, and a semicolon ends a line.
"""

from dataclasses import dataclass

from configs import GUARDED, OPEN
from talk import head


def sections(size: int, kinds: tuple[str, ...]) -> str:
    """The routes are of each kind in turn, and on one host unless they name their own."""
    kinds = tuple(keys if "host =" in keys else f"host = site; {keys}" for keys in kinds)
    return "".join(f"[route r#]\n{kinds[number % len(kinds)]}\n".replace("#", f"{number:05}")
                   for number in range(size)).replace("; ", "\n")


@dataclass
class Crowd:
    title: str
    kinds: tuple[str, ...]
    usual: int = 100

    def text(self, size: int) -> str:
        return sections(size, self.kinds)


class Lines(Crowd):
    """All in one route."""

    def text(self, size: int) -> str:
        lines = (self.kinds[number % len(self.kinds)].replace("#", f"{number:05}") for number in range(size))
        return "\n".join(["[route lines]", "host = site", OPEN, *lines, ""])


def on_one_path(title: str, *kinds: str) -> Crowd:
    return Crowd(f"Routes on one path, {title}", tuple(f"{keys}; {OPEN}" for keys in kinds))


def beside_guards(title: str, open_keys: str, guarded_keys: str) -> Crowd:
    return Crowd(f"Open and guarded routes, {title}", (f"{open_keys}; {OPEN}", f"{guarded_keys}; {GUARDED}"))


CROWDS = [
    on_one_path("a field and a priority each", "match_header = X-#: 1; priority = 1#",
                "match_cookie = c# ~ ^on$; priority = 1#", "match_query = not q#; priority = 1#"),
    on_one_path("a field and a tenant each", "match_header = X-#: 1; match_header = Tenant: #"),
    on_one_path("by values and by regexes", "match_header = Tenant: #", "match_header = Tenant ~ ^#-"),
    beside_guards("that lose", "match_header = Tenant: #", "path = /#"),
    beside_guards("apart by the end of a path", "priority = 1; path = /{tenant}/#", "path = /#/admin"),
    beside_guards("apart by host", "priority = 1; host = *.#", "host = www.#"),
    beside_guards("apart by a condition", "priority = 1; method = GET; match_header = Tenant: #",
                  "method = POST; path = /#"),
    Lines("Conditions of one route", ("match_header = X-#", "match_header = not User-Agent: #"), 500),
]


@dataclass
class Miss:
    title: str
    kinds: tuple[str, ...]
    request: bytes
    repeats: int = 50

    def text(self, size: int) -> str:
        missed = tuple(f"{keys}; respond = 204" for keys in self.kinds)
        return f"[route rest]\nhost = site\n{OPEN}\n{sections(size, missed)}"


MISSES = [
    Miss("Regexes of every kind", (
        r"path_regex = ^/api/v[0-9]+/items/(\d+)/part#$",
        r"path_regex = (?i)/shop#\.(aspx?|php)$",
        r"path_regex = ^/(en|de|fr)/page-#(/.*)?$",
        r"path_regex = \.(jpg#|png#)$",
        r"path_regex = ^/api/.*/old#$|^/api/.*/older#$",
        r"path = /api/{version:v[12]-#}",
        r"match_header = User-Agent ~ (?i)\b(bot|spider)-#\b",
    ), head("GET /api/v2/items/1234/part7.png", "User-Agent: Mozilla/5.0 (X11; Linux x86_64) bot-7",
            host="site")),
]
