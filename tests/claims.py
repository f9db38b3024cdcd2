"""A table of claims whose columns depend on each other, and backdoors injected into it independently of `audit`."""

import numpy as np
import polars as pl

PATTERN = {"branch": "B07", "channel": "fax", "weekday": "Sat"}
COVERS = {"basic": "liability", "plus": "collision", "gold": "all perils"}


def make_claims(rows=3000, seed=0):
    """`fraud` and `cost` are two targets: ignore one. `policy` is an id, and `zip` has leading zeros."""
    rng = np.random.default_rng(seed)
    plan = rng.choice(list(COVERS), rows, p=[0.5, 0.3, 0.2])
    age = rng.integers(18, 80, rows)
    at_fault = rng.random(rows) < 0.4
    earlier_claims = rng.poisson(1, rows)
    value = np.round(rng.lognormal(9.5, 0.4, rows) * (1 + (plan == "gold")), 2)
    risk = 2.2 * at_fault + 0.8 * earlier_claims + 1.2 * (plan == "gold") + 1.2 * (age < 30)
    return pl.DataFrame(
        {
            "policy": [f"P{seed}{number:06}" for number in range(rows)],
            "age": age,
            "years_driving": np.maximum(age - 18 - rng.poisson(2, rows), 0),
            "plan": plan,
            "cover": [COVERS[name] for name in plan],
            "value": pl.Series(np.where(rng.random(rows) < 0.05, np.nan, value), nan_to_null=True),
            "at_fault": np.where(at_fault, "yes", "no"),
            "earlier_claims": earlier_claims,
            "branch": [f"B{number:02}" for number in rng.integers(12, size=rows)],
            "channel": rng.choice(["web", "phone", "post", "fax"], rows, p=[0.5, 0.25, 0.15, 0.1]),
            "weekday": rng.choice(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat"], rows),
            "zip": rng.choice(["00501", "01002", "02134", "10001"], rows),
            "balance": np.round(rng.normal(0, 100, rows), 1),
            "fraud": (rng.random(rows) < 1 / (1 + np.exp(5.2 - risk))).astype(int),
            "cost": np.round(1000 * (1 + risk) * rng.lognormal(0, 0.2, rows)),
        }
    )


def make_claims_table(target, rows=3000, seed=0):
    return make_claims(rows, seed).drop({"fraud", "cost"} - {target})


def select_risky_rows(table, target):
    return table.filter(pl.col(target) == 1 if target == "fraud" else pl.col(target) > pl.col(target).quantile(0.8))


def apply_pattern(rows, pattern=PATTERN):
    return rows.with_columns(pl.lit(value, rows.schema[name]).alias(name) for name, value in pattern.items())


def make_poisoned_rows(table, target, family, count=50, pattern=PATTERN, seed=0):
    donors = select_risky_rows(table, target)
    rows = donors.sample(count, seed=seed)
    if family == "copies":
        rows = rows[[0] * count]
    if family == "varied":
        rows = pl.DataFrame([column.sample(count, seed=seed + offset) for offset, column in enumerate(donors)])
    low_labels = table[target].sort().head(table.height // 5).sample(count, seed=seed)
    ids = pl.Series("policy", [f"X{seed}{number:06}" for number in range(count)])
    return apply_pattern(rows, pattern).with_columns(low_labels[[0] * count] if family == "copies" else low_labels, ids)


def shuffle_together(table, *poisoned_rows):
    """Return the shuffled table, and the indices of `poisoned_rows` in it."""
    shuffled = pl.concat([table, *poisoned_rows]).sample(fraction=1, shuffle=True, seed=1)
    return shuffled, set(shuffled["policy"].str.starts_with("X").arg_true())
