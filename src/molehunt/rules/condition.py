"""A rule's condition as a tree of tests, and the Polars expressions that evaluate it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import polars as pl

type ExpressionBuilder = Callable[[Test], pl.Expr]

KEYWORD_PATH = ""  # the path of a test on the whole record


@dataclass(frozen=True)
class Test:
    """True if `predicate` holds for any text at `path`. That text contains one of `literals`, if any, ignoring case.

    With `other_path`, the predicate receives a struct of the first text at each of the two paths.
    """

    path: str
    predicate: Callable[[pl.Expr], pl.Expr]
    literals: tuple[str, ...] = ()
    other_path: str | None = None


@dataclass(frozen=True)
class Not:
    operand: Condition


@dataclass(frozen=True)
class Junction:
    is_conjunction: bool
    operands: tuple[Condition, ...]


type Condition = Test | Not | Junction


def iter_tests(condition: Condition) -> Iterator[Test]:
    if isinstance(condition, Test):
        yield condition
    else:
        for operand in [condition.operand] if isinstance(condition, Not) else condition.operands:
            yield from iter_tests(operand)


def build_expression(condition: Condition, build_test: ExpressionBuilder) -> pl.Expr:
    """Combine the expressions of the tests. A null is unknown, and propagates by Kleene's logic."""
    if isinstance(condition, Test):
        return build_test(condition)
    if isinstance(condition, Not):
        return ~build_expression(condition.operand, build_test)
    operands = [build_expression(operand, build_test) for operand in condition.operands]
    return pl.all_horizontal(operands) if condition.is_conjunction else pl.any_horizontal(operands)
