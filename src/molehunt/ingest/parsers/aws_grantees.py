"""Finds whom an AWS API call gives access to, from its request parameters."""

import json
import re
from collections.abc import Iterator
from typing import Any

from molehunt.core.event_schema import ADDRESS_SEPARATOR, ANYONE

SHARING_OPERATIONS = """PutBucketPolicy, PutAccessPointPolicy, PutBucketAcl, PutObjectAcl, CreateBucket,
    ModifySnapshotAttribute, ModifyImageAttribute, ModifyDBSnapshotAttribute, ModifyDBClusterSnapshotAttribute"""
ACCOUNT_ID = re.compile(r"(?:arn:[\w-]+:(?:iam|sts)::)?(\d{12})(?::.*)?")
PUBLIC_ACL = re.compile(
    r"groups/global/(?:AllUsers|AuthenticatedUsers)|^(?:public-read(?:-write)?|authenticated-read)$"
)
# A fixed value for one of these condition keys keeps a policy with the principal "*" from being public.
RESTRICTING_KEY = re.compile(
    r"(?i)aws:(?:Principal(?:OrgID|OrgPaths|Account|Arn)|Source(?:Ip|Arn|Vpce?|Owner|Account|OrgID|OrgPaths)|userid)"
    r"|s3:DataAccessPoint(?:Arn|Account)"
)
UNRESTRICTED_VALUES = ("*", "0.0.0.0/0", "::/0")


def find_grantees(request_text: str, own_account_id: str | None) -> str | None:
    """Return ANYONE if the request makes a resource public, else the other accounts that it names, else None."""
    request = _parse_json(request_text)
    grantees = set(_iter_grantees(request)) - {own_account_id or ""}
    return ANYONE if ANYONE in grantees else ADDRESS_SEPARATOR.join(sorted(grantees)) or None


def _parse_json(text: str) -> object:
    # Polars renders a nested value as JSON, but leaves backslashes and some control characters unescaped.
    try:
        return json.loads(re.sub(r'\\(?!["n])', r"\\\\", text), strict=False)
    except ValueError, RecursionError:
        return None


def _iter_grantees(value: object, is_added: bool = False) -> Iterator[str]:
    """`is_added` is true below the keys under which EC2 and RDS list the permissions to add."""
    match value:
        case {"Effect": effect, **statement}:
            if effect == "Allow":
                yield from _iter_principals(statement)
        case dict():
            for key, item in value.items():
                yield from _iter_grantees(item, is_added or key in ("add", "valuesToAdd"))
        case list():
            for item in value:
                yield from _iter_grantees(item, is_added)
        case str() if value.lstrip().startswith("{"):  # a policy as JSON text
            yield from _iter_grantees(_parse_json(value))
        case str() if PUBLIC_ACL.search(value) or (is_added and value == "all"):
            yield ANYONE
        case str() if is_added and (account := ACCOUNT_ID.fullmatch(value)):
            yield account[1]


def _iter_principals(statement: dict[Any, Any]) -> Iterator[str]:
    principal = statement.get("Principal", "*" if "NotPrincipal" in statement else None)
    for name in _to_texts(principal.get("AWS") if isinstance(principal, dict) else principal):
        if name == "*" and not _is_restricted(statement.get("Condition")):
            yield ANYONE
        elif account := ACCOUNT_ID.fullmatch(name):
            yield account[1]


def _is_restricted(condition: object) -> bool:
    """Negated, ...IfExists and ForAllValues operators also hold for callers without the key, so none restricts."""
    operators = condition if isinstance(condition, dict) else {}
    return any(
        RESTRICTING_KEY.fullmatch(key) and set(_to_texts(values)).isdisjoint(UNRESTRICTED_VALUES)
        for operator, tests in operators.items()
        if isinstance(tests, dict) and not re.search(r"Not|IfExists|ForAllValues|^Null$", operator)
        for key, values in tests.items()
    )


def _to_texts(value: object) -> list[str]:
    return [str(item) for item in (value if isinstance(value, list) else [value])]
