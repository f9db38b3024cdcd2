"""Teams that each work in their own site of a file server, in a table that a mapping reads."""

import random
from datetime import date
from pathlib import Path

import polars as pl
from office import get_workday

from molehunt import Settings

SERVER = "https://files.corp.example/sites"
SITES = ("Sales", "Design", "Support", "Legal", "Mergers")
TEAM_SIZE, DIRECTORY_COUNT, FILE_COUNT = 6, 6, 25
COLUMNS = ["time", "user", "action", "target", "url", "machine", "sender", "to"]
ACTIONS = {"open": "cloud open", "copy": "file open", "visit": "web visit", "logon": "logon", "send": "email send"}
SETTINGS = Settings(
    mail_domains=["corp.example"], sources=[{"columns": {name: name for name in COLUMNS}, "actions": ACTIONS}]
)


def format_user(number):
    return f"USR{number:03}"


def list_files(site):
    return [f"{SERVER}/{site}/d{index}/f{file}.docx" for index in range(DIRECTORY_COUNT) for file in range(FILE_COUNT)]


class FileServer:
    """Each user accesses a few of `list_resources(site)` on each working day, from 09:00 to 17:00."""

    def __init__(self, day_count=40, action="open", list_resources=list_files, seed=0):
        self.rows = []
        self.action = action
        rng = random.Random(seed)
        for number in range(TEAM_SIZE * len(SITES)):
            resources = list_resources(SITES[number // TEAM_SIZE])
            for day in range(day_count):
                for resource in rng.sample(resources, rng.randint(3, 9)):
                    self.add_accesses(number, day, [resource], hour=rng.randint(9, 16))

    def add_accesses(self, number, day, resources, hour=11):
        user = format_user(number)
        column = {"logon": "machine", "send": "to", "visit": "url"}.get(self.action, "target")
        for index, resource in enumerate(resources):
            time = f"{get_workday(day)}T{hour:02}:{index // 60 % 60:02}:{index % 60:02}Z"
            sender = f"{user.lower()}@corp.example" if self.action == "send" else None
            self.rows.append({"time": time, "user": user, "action": self.action, "sender": sender, column: resource})

    def write_logs(self, directory="logs", until=date.max):
        """Write the days before `until`, one file a day."""
        Path(directory).mkdir(exist_ok=True)
        table = pl.DataFrame(self.rows, dict.fromkeys(COLUMNS, pl.String))
        for (day,), rows in table.group_by(pl.col("time").str.head(10)):
            path = Path(directory, f"{day}.csv")
            if day < str(until) and not path.exists():
                rows.write_csv(path)
        return directory
