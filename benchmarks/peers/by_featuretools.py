"""featuretools, run by profile_speed.py in an environment of its own. Prints processor seconds as JSON.

usage: by_featuretools.py LOGS OUT AGGREGATES TRANSFORMS      the last two are lists of primitives, with commas
"""

import json
import sys
import time
from pathlib import Path

import featuretools as ft
import pandas as pd

LOG_COLUMNS = {
    "logon": ["activity"],
    "device": ["activity"],
    "http": ["url", "content"],
    "email": ["bcc", "from", "size", "content"],
    "file": ["filename", "content"],
}
LOGICAL_TYPES = {"date": "Datetime", "content": "NaturalLanguage", "size": "Double"}


def build_profiles(log_directory: Path, aggregates: list[str], transforms: list[str]) -> pd.DataFrame:
    logs = {
        f"{log}s": pd.read_csv(log_directory / f"{log}.csv", usecols=["date", "user", "pc", *columns])
        for log, columns in LOG_COLUMNS.items()
    }
    entities = ft.EntitySet().add_dataframe(logs["logons"][["user"]].drop_duplicates(), "users", "user")
    for name, rows in logs.items():
        rows["date"] = pd.to_datetime(rows["date"], format="%m/%d/%Y %H:%M:%S")
        types = {column: LOGICAL_TYPES.get(column, "Categorical") for column in rows}
        entities.add_dataframe(rows, name, "id", types, make_index=True, time_index="date")
        entities.add_relationship("users", "user", name, "user")
    supported = set(aggregates) & set(ft.list_primitives()["name"])
    return ft.dfs(
        entityset=entities, target_dataframe_name="users", agg_primitives=sorted(supported), trans_primitives=transforms
    )[0]


if __name__ == "__main__":
    start_time = time.process_time()
    table = build_profiles(Path(sys.argv[1]), sys.argv[3].split(","), sys.argv[4].split(",")).sort_index()
    print(json.dumps({"seconds": time.process_time() - start_time}))
    table.astype(object).apply(pd.to_numeric, errors="coerce").astype(float).to_parquet(sys.argv[2])
