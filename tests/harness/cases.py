"""Helpers for tests that run on a table of cases."""

import pytest


def table(columns, rows):
    return pytest.mark.parametrize(columns, rows.values(), ids=rows)


def padded(make, size):
    """make(padding), with as much of it as gives that size."""
    return make("a" * (size - len(make(""))))
