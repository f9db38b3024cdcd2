"""Patterns that the JSON text of every record which matches a rule contains. They spare parsing the other records."""

from collections.abc import Callable, Iterable
from operator import itemgetter

import polars as pl

from molehunt.rules.condition import Condition, Not, Test
from molehunt.rules.log_sources import LogSource
from molehunt.rules.raw_record import parse_path

type Clause = frozenset[str]  # regular expressions, of which one must match

MIN_KEY_LENGTH = 5
MAX_CLAUSES = 8
MAX_CLAUSE_SIZE = 500
# JSON may escape any character, so a text that escapes one that a literal can hold always passes.
ESCAPED_CHARACTER = r"\\u00(?:2[05d-f]|3[0-9a]|[46][0-9a-f]|[57][0-9a]|5f)"


def find_required_clauses(
    condition: Condition, log_source: LogSource, can_hold: Callable[[Condition], bool] = lambda _: True
) -> list[Clause]:
    """Return the clauses of `condition`, leaving out the alternatives for which `can_hold` is false."""
    if isinstance(condition, Test):
        return _find_test_clauses(condition, log_source)
    if isinstance(condition, Not):
        return []
    is_choice = not condition.is_conjunction and len(condition.operands) > 1
    remaining = filter(can_hold, condition.operands) if is_choice else condition.operands
    operands = [find_required_clauses(operand, log_source, can_hold) for operand in remaining]
    if condition.is_conjunction or len(operands) == 1:
        # Each operand's first clause is usually its most selective one.
        ranked = sorted(((rank, clause) for item in operands for rank, clause in enumerate(item)), key=itemgetter(0))
        return list(dict.fromkeys(clause for _, clause in ranked))[:MAX_CLAUSES]
    unions = (frozenset[str]().union(*clauses) for clauses in zip(*operands, strict=False))
    return [clause for clause in unions if len(clause) <= MAX_CLAUSE_SIZE]


def build_pattern(fragments: Iterable[str]) -> str:
    return f"(?i-u){'|'.join([*sorted(set(fragments)), ESCAPED_CHARACTER])}"


def _find_test_clauses(test: Test, log_source: LogSource) -> list[Clause]:
    if log_source.is_derived(test.path):
        return []
    # A slash may be escaped once for each level of JSON that is nested in a string.
    literals = frozenset(pl.escape_regex(text).replace("/", r"\\*/").replace(":", r":\s*") for text in test.literals)
    # A key may be spelt with any separators, and an alias has other keys.
    keys = parse_path(test.path)[::-1]
    if test.path.lower() in log_source.aliases or not log_source.has_verbatim_keys:
        keys = ()
    key_clauses = [frozenset(["[ _.-]*".join(key)]) for key in keys if len(key) >= MIN_KEY_LENGTH and key.isascii()]
    return [literals, *key_clauses] if 0 < len(literals) <= MAX_CLAUSE_SIZE else key_clauses
