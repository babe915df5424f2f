"""A large file of routes, a request for each of them, and requests for none."""

from contenders import Contender, Setup
from workloads import Workload

ROUTES = 10_000
ROUTES_PER_HOST = 10

# Has no factor in common with the number of routes, so that every one comes up, and not in the file's order.
STRIDE = 3_571

# They have many of the words that the expressions of regexes.py have.
NEAR_MISSES = ("api/v2/orders/48213/items/7", "shop/catalog/garden-furniture/teak-bench", "account/profile",
               "en/news/2023/11/team-of-the-year.html", "static/js/product-page.4f9a1c.js",
               "media/gallery/photo-0412.jpg", "blog/feed.xml", "store/basket.json")


def site_name(number: int) -> str:
    return f"site{number // ROUTES_PER_HOST}.example.com"


def path(workload: Workload, number: int) -> str:
    return f"/bytes/{workload.response_bytes}/service{number}"


def has_wildcard(number: int) -> bool:
    return number // ROUTES_PER_HOST % 4 == 0


def config(contender: Contender, setup: Setup) -> str:
    """The usual route stays, for the checks of fairness. A quarter of the hosts are wildcards."""
    routes = [f"[route r{number}]\nhost = {'*.' if has_wildcard(number) else ''}{site_name(number)}\n"
              f"{'path' if number % 2 else 'path_exact'} = {path(setup.workload, number)}\n"
              "upstream = origin\n"
              for number in range(ROUTES)]
    return "\n".join([contender.configure(setup), *routes])


def requests(workload: Workload) -> list[bytes]:
    numbers = (turn * STRIDE % ROUTES for turn in range(ROUTES))
    return [workload.request(path(workload, one), ("www." if has_wildcard(one) else "") + site_name(one))
            for one in numbers]


def near_misses(workload: Workload) -> list[bytes]:
    return [workload.request(f"/bytes/{workload.response_bytes}/{rest}") for rest in NEAR_MISSES]
