from harness import BINARY

# No other build records its stores.
collect_ignore_glob = [] if BINARY.name == "headrace-stores" else ["test_*.py"]
