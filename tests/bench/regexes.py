"""The row of a request that misses many regex routes: each build races itself without them."""

import random
from collections.abc import Sequence
from dataclasses import replace

import fairness
from contenders import Contender, Setup
from measure import Method, Score, Scores, against_own, cpu_per_request
from processes import Void
from rig import Proxy, Rig
from workloads import Figure, Workload

ROUTES = 2_000
NOUNS = """account article basket blog brand catalog coupon event forum gallery guide invoice item job
    message news offer order page photo product profile recipe report review shop store team ticket
    video""".split()

# What a site collects over the years: an expression, and a path that it is meant for.
SHAPES = (
    (r"^/api/v[0-9]+/{a}s/([0-9]+)/{b}s$", "/api/v2/{a}s/17/{b}s"),
    (r"^/{a}/{b}/(?<slug>[a-z0-9-]+)/?$", "/{a}/{b}/first-of-many"),
    (r"^/(en|de|fr)/{a}-{b}(/.*)?$", "/de/{a}-{b}/more"),
    (r"^/[a-z][a-z](?:-[A-Z][A-Z])?/{a}s/{b}/\d+$", "/en-GB/{a}s/{b}/4"),
    (r"(?i)^/{a}_{b}\.(aspx?|cfm)$", "/{a}_{b}.ASPX"),
    (r"/{a}-{b}\.(?:png|jpe?g|webp)$", "/media/2019/{a}-{b}.jpeg"),
    (r"^/([^/]+)/([^/]+)/{a}\.{b}\.json$", "/acme/web/{a}.{b}.json"),
    (r"^/archive/(\d\d\d\d)/(\d\d)/{a}-{b}-.*\.html$", "/archive/2014/07/{a}-{b}-notes.html"),
    (r"^/(?:old-{a}|legacy-{a})/{b}\b", "/legacy-{a}/{b}/7"),
    (r".*/{a}/{b}-(feed|rss)\.xml$", "/users/ann/{a}/{b}-rss.xml"),
)


def routes() -> list[tuple[str, str]]:
    """Each shape has its own pairs of nouns, so no route hides another."""
    chance = random.Random(1)
    pairs = [(a, b) for a in NOUNS for b in NOUNS if a != b]
    found = [(expression.format(a=a, b=b), example.format(a=a, b=b))
             for expression, example in SHAPES for a, b in chance.sample(pairs, ROUTES // len(SHAPES))]
    chance.shuffle(found)
    return found


def config(contender: Contender, setup: Setup) -> str:
    """They come before the usual route, and answer with their own number."""
    sections = [f"[route r{number}]\npath_regex = {expression}\nrespond = 200 {number}\n"
                for number, (expression, _) in enumerate(routes())]
    return contender.configure(setup).replace("[route app]", "\n".join([*sections, "[route app]"]))


def check_routes(proxy: Proxy) -> None:
    with proxy.connect() as connection:
        for number, (expression, example) in enumerate(routes()):
            if fairness.fetch(proxy, connection, example).strip() != b"%d" % number:
                raise Void(f"{proxy.name} does not send {example} to {expression}")


def score_misses(rig: Rig, workload: Workload, contender: Contender, rounds: int) -> Score:
    """The origin counts the requests of a load, which shows that they missed."""
    large = replace(contender, name=f"{contender.name}-regexes",
                    configure=lambda setup: config(contender, setup))
    with rig.proxy(large, workload) as proxy:
        check_routes(proxy)
    scores = cpu_per_request(rig, workload, [contender, large], rounds)
    return against_own(scores[large], scores[contender], "one route")


def cpu_past_regexes(rig: Rig, workload: Workload, contenders: Sequence[Contender], rounds: int) -> Scores:
    return {one: score_misses(rig, workload, one, rounds) for one in contenders if not one.is_peer}


METHODS: dict[Figure, Method] = {Figure.CPU_PAST_REGEXES: cpu_past_regexes}
