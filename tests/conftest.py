import pytest

pytest.register_assert_rewrite("harness")
pytest_plugins = ["harness.fixtures"]


def pytest_make_parametrize_id(val):
    if isinstance(val, (str, bytes)):
        return ascii(val).lstrip("b")[1:-1][:60]
