"""Each user's team, where the user directory gives one."""

from bisect import bisect_right
from datetime import date

import numpy as np
import polars as pl

from molehunt.core.arrays import Ints
from molehunt.identity.user_directory import join_directory_column

TEAM_COLUMNS = ("team", "supervisor", "department")  # a user's team is the first of these that has a value


class TeamDirectory:
    def __init__(self, user_directory: pl.DataFrame) -> None:
        self._snapshot_days = user_directory["since"].unique().sort().to_list()
        table = user_directory.select(day=pl.col("since").unique().sort())
        table = table.join(user_directory.select(pl.col("user").unique()), how="cross", maintain_order="left")
        for column in TEAM_COLUMNS:
            table = join_directory_column(table, user_directory, column)
        team = pl.coalesce(pl.format(f"{column}:{{}}", column) for column in TEAM_COLUMNS)
        self._teams = table.select("day", "user", team=team.rank("dense").cast(pl.Int64)).drop_nulls()

    def find_teams(self, users: pl.Series, day: date) -> Ints:
        """Return a number for each user's team in the directory as it stood on `day`, or -1."""
        snapshot_count = bisect_right(self._snapshot_days, day)
        if snapshot_count == 0:
            return np.full(len(users), -1)
        teams = self._teams.filter(day=self._snapshot_days[snapshot_count - 1])
        return users.replace_strict(teams["user"], teams["team"], default=-1, return_dtype=pl.Int64).to_numpy()
