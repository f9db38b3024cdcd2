"""Profiles beside DS-IID's own table, for the users whose complete history lies in the logs.

usage: profile_quality.py RELEASE PROFILES.tsv
"""

import re
import sys

import numpy as np
import polars as pl

import molehunt

NOT_COMPARABLE = "content|bcc|MODE|MOST_COMMON|COUNT_PER_UNIQUE"  # the logs lack the first two; see profile_speed.py


def main(release: str, profiles: str) -> None:
    table = molehunt.features(release, kind="profile").table
    reference = pl.read_csv(profiles, separator="\t", infer_schema_length=None).rename({"user_id": "user"})
    complete = table.join(reference, on=["user", "COUNT(logons)", "COUNT(https)"], how="semi").sort("user")
    reference = reference.join(complete, on="user", how="semi").sort("user")
    names = [name for name in reference.columns if "(" in name and not re.search(NOT_COMPARABLE, name)]
    differing = [
        name
        for name in names
        if name not in complete or not np.allclose(complete[name].to_numpy(), reference[name].to_numpy(), 1e-6, 1e-9)
    ]
    print(
        f"{complete.height} users, {len(names) - len(differing)} of {len(names)} features equal", *differing, sep="\n"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
