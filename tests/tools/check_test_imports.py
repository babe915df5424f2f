"""check_test_imports.py FOLDER: fails if Python there imports a test file, or changes where imports look.

What two test files share belongs in tests/harness.
"""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

# Each loads code from a place of its caller's choosing.
LOADERS = ("sys.path", "site.addsitedir", "runpy", "importlib", "__import__")


def imported_names(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        return [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
    return []


def is_test_file(name: str) -> bool:
    return any(part.startswith("test_") or part == "conftest" for part in name.split("."))


def is_loader(name: str) -> bool:
    return any(f"{name}.".startswith(f"{loader}.") for loader in LOADERS)


def complaints(path: Path) -> Iterator[str]:
    for node in ast.walk(ast.parse(path.read_text(), path.name)):
        for name in imported_names(node):
            if is_test_file(name):
                yield f"{path}:{node.lineno}: imports {name}: move what is shared to tests/harness"
            elif is_loader(name):
                yield f"{path}:{node.lineno}: uses {name}: import from tests/harness instead"
        if isinstance(node, (ast.Attribute, ast.Name)) and (name := ast.unparse(node)) in LOADERS:
            yield f"{path}:{node.lineno}: uses {name}: import from tests/harness instead"


def main() -> int:
    found = [line for path in sorted(Path(sys.argv[1]).rglob("*.py")) for line in complaints(path)]
    for line in found:
        print(line, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
