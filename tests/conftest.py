import zlib

import pytest

pytest.register_assert_rewrite("harness")
pytest_plugins = ["harness.fixtures"]


def pytest_make_parametrize_id(val):
    if isinstance(val, (str, bytes)):
        return ascii(val).lstrip("b")[1:-1][:60]


def pytest_collection_modifyitems(items):
    """xdist deals out runs of neighbours, so one process would get a whole file of tests that wait long."""
    items.sort(key=lambda item: zlib.crc32(item.nodeid.encode()))
