"""The expression of `--keep`, which is parsed and never run."""

import ast
import functools
import itertools
import operator
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from torchse.errors import UsageError, require, require_known

COMPARISONS = {ast.Gt: operator.gt, ast.GtE: operator.ge, ast.Lt: operator.lt, ast.LtE: operator.le}
COMPARISONS |= {ast.Eq: operator.eq, ast.NotEq: operator.ne}
MOST_CHARACTERS = 2000
EXAMPLE = "such as 'snr_estimate > 15 and 1 < duration < 30'"

Columns = Mapping[str, np.ndarray]


class Condition(NamedTuple):
    tree: ast.expr

    def __str__(self) -> str:
        return ast.unparse(self.tree)

    @property
    def names(self) -> set[str]:
        return {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}

    def __call__(self, columns: Columns) -> np.ndarray:
        """Which rows pass. One that lacks a measure that is asked about doesn't."""
        is_known = np.all([~np.isnan(columns[name]) for name in self.names], 0)
        return _truth(self.tree, columns) & is_known


def parse_conditions(text: str, measures: Collection[str]) -> list[Condition]:
    """The parts that its outermost `and` joins."""
    require(len(text) <= MOST_CHARACTERS, f"--keep takes at most {MOST_CHARACTERS} characters")
    try:
        tree = ast.parse(" ".join(text.lower().split()), mode="eval").body
        is_joined = isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And)
        conditions = list(map(Condition, tree.values if is_joined else [tree]))  # type: ignore[attr-defined]
        _truth(tree, {name: np.zeros(1) for name in Condition(tree).names})
    except (SyntaxError, ValueError, KeyError, OverflowError, RecursionError, MemoryError) as error:
        raise UsageError(f"--keep takes comparisons of measures with numbers, {EXAMPLE}") from error
    require(all(one.names for one in conditions), f"--keep needs a measure in each part, {EXAMPLE}")
    require_known("measure", Condition(tree).names, measures)
    return conditions


def _truth(node: ast.expr, columns: Columns) -> Any:
    match node:
        case ast.BoolOp(op=op, values=parts):
            join = np.logical_and if isinstance(op, ast.And) else np.logical_or
            return functools.reduce(join, (_truth(part, columns) for part in parts))
        case ast.UnaryOp(op=ast.Not(), operand=part):
            return np.logical_not(_truth(part, columns))
        case ast.Compare(left=first, ops=signs, comparators=others):
            pairs = itertools.pairwise(_value(term, columns) for term in (first, *others))
            holds = (COMPARISONS[type(s)](*pair) for s, pair in zip(signs, pairs, strict=True))
            return functools.reduce(np.logical_and, holds)
    raise ValueError


def _value(node: ast.expr, columns: Columns) -> Any:
    match node:
        case ast.Name(id=name):
            return columns[name]
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.UnaryOp(op=ast.USub(), operand=term):
            return -_value(term, columns)
    raise ValueError
