"""The package does not grow unnoticed. Raise the limit only for a feature that is worth it."""

import ast
from pathlib import Path

import sklearn_tame

MOST_OPERATIONS = 31_200
OPERATIONS = (ast.stmt, ast.Call, ast.BinOp, ast.BoolOp, ast.Compare, ast.Subscript, ast.IfExp)


def count_operations(source):
    """Count statements, calls, operators and subscripts. Names, text and imports are free."""
    return sum(
        isinstance(node, OPERATIONS)
        and not isinstance(node, ast.Expr | ast.Import | ast.ImportFrom)
        for node in ast.walk(ast.parse(source))
    )


def test_packing_lines_saves_nothing():
    assert count_operations("a = f(1); b = a + 2") == count_operations("a = f(1)\nb = a + 2") == 4


def test_the_package_keeps_its_size():
    files = Path(sklearn_tame.__file__).parent.rglob("*.py")
    assert sum(count_operations(file.read_text("utf-8")) for file in files) <= MOST_OPERATIONS
