"""A small cloud tenant whose every event a test can name, in a table that a mapping reads."""

import csv
import random
from datetime import date
from pathlib import Path

from office import get_workday

from molehunt import Settings

COLUMNS = [
    "time",
    "user",
    "action",
    "outcome",
    "background",
    "machine",
    "address",
    "country",
    "application",
    "to",
    "url",
]
CLOUD = ("open", "download", "delete", "share", "forward", "grant")
ACTIONS = {"logon": "logon", "logoff": "logoff", "visit": "web visit"} | {action: f"cloud {action}" for action in CLOUD}


def build_settings(**overrides):
    return Settings(sources=[{"columns": {name: name for name in COLUMNS}, "actions": ACTIONS}], **overrides)


def format_account(number):
    return f"usr{number:03}@corp.example"


class Tenant:
    """Days are numbered working days, or dates."""

    def __init__(self, people=0, days=0):
        self.rows = []
        rng = random.Random(0)
        for day in range(days):
            for number in range(people):
                user = format_account(number)
                self.add_event(user, day, f"08:{rng.randrange(60):02}", "logon", country="GB", application="Mail")
                for action, max_count in (("open", 8), ("download", 5), ("delete", 1), ("share", 1)):
                    to = rng.choice([format_account(0), format_account(1), f"buyer@client{number % 5}.example"])
                    time_of_day = f"{rng.randint(9, 16):02}:{rng.randrange(60):02}"
                    self.add_event(
                        user, day, time_of_day, action, rng.randint(0, max_count), to=to if action == "share" else None
                    )

    def add_event(self, user, day, time_of_day, action, times=1, outcome="success", **cells):
        day = day if isinstance(day, date) else get_workday(day)
        for index in range(times):
            time = f"{day}T{time_of_day}:{index % 60:02}.{index:06}Z"
            self.rows.append({"time": time, "user": user, "action": action, "outcome": outcome, **cells})

    def write_logs(self, directory="logs", until=date.max):
        Path(directory).mkdir(exist_ok=True)
        with Path(directory, "cloud.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, COLUMNS)
            writer.writeheader()
            writer.writerows(row for row in self.rows if row["time"] < until.isoformat())
        return directory
