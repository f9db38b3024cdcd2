"""Recognises IT administrators by their job title in the user directory."""

import polars as pl

# "Administrator" alone is no match: it is also a title in offices, payroll and sales.
ADMINISTRATOR_TITLE = (
    r"(?i)\b(?:IC?T|IAM)(?:\b|_|admin)|sysadmin|(?:help|service)\W*desk"
    r"|(?:systems?|network|domain|cloud|identity|security|exchange|tenant|global|365)[\W_]*admin"
)


def has_administrator_title(role: pl.Expr) -> pl.Expr:
    return role.str.contains(ADMINISTRATOR_TITLE).fill_null(False)
