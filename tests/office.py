"""A small office whose every event a test can name. It shares no code with the simulator."""

import csv
import random
from collections import defaultdict
from datetime import date, datetime, time, timedelta
from pathlib import Path

MONDAY = date(2024, 1, 15)
HEADERS = {
    "logon": ["activity"],
    "device": ["activity"],
    "file": ["filename", "content"],
    "email": ["to", "cc", "bcc", "from", "size", "attachments", "content"],
    "http": ["url", "activity", "content"],
}


def get_workday(number):
    return MONDAY + timedelta(days=number // 5 * 7 + number % 5)


def format_user_id(number):
    return f"USR{number:03}"


class Office:
    """Logs in CERT's layout. Days are numbered working days, or dates."""

    def __init__(self, people=0, days=0, seed=0, has_distinct_files=True):
        self.has_distinct_files = has_distinct_files
        self.rows = defaultdict(list)
        self.random = random.Random(seed)
        for day in range(days):
            for number in range(people):
                self.add_workday(format_user_id(number), day)

    def add_event(self, log, user, day, time_of_day, *cells, pc=None):
        timestamp = datetime.combine(
            day if isinstance(day, date) else get_workday(day), time.fromisoformat(time_of_day)
        )
        self.rows[log].append([timestamp, user, pc or f"PC-{user}", *cells])

    def add_workday(self, user, day, mails=None):
        self.add_event("logon", user, day, f"08:{self.random.randrange(60):02}", "Logon")
        for _ in range(self.random.randint(1, 6) if mails is None else mails):
            self.add_mail(user, day, self.draw_time(), "team@corp.example")
        self.add_event("logon", user, day, f"17:{self.random.randrange(60):02}", "Logoff")

    def draw_time(self):
        return f"{self.random.randint(9, 16):02}:{self.random.randrange(60):02}:{self.random.randrange(60):02}"

    def add_mail(self, user, day, time_of_day, to, attachments=0, cc="", size=1000):
        self.add_event(
            "email", user, day, time_of_day, to, cc, "", f"{user.lower()}@corp.example", size, attachments, "some text"
        )

    def add_usb_activity(self, user, day, times=1, files=0, hour=11, name="plan.docx"):
        """Connect a drive `times` times, and copy `files` files: `name`, and then `name` in numbered directories."""
        for index in range(times):
            self.add_event("device", user, day, f"{hour:02}:{2 * index:02}", "Connect")
            self.add_event("device", user, day, f"{hour:02}:{2 * index + 1:02}", "Disconnect")
        for index in range(files):
            path = f"{index}/{name}" if index and self.has_distinct_files else name
            self.add_event("file", user, day, f"{hour:02}:00:{index + 1:02}", path, "some text")

    def add_usb_exfiltration(self, user, day, name="plan.docx"):
        """Log on at night, and copy nine files to a USB drive."""
        self.add_event("logon", user, day, "01:50", "Logon")
        self.add_usb_activity(user, day, times=4, files=9, hour=2, name=name)
        self.add_event("logon", user, day, "02:30", "Logoff")

    def write_logs(self, directory, since=date.min, until=date.max, suffix=""):
        """Write the rows from the day `since` and before `until`. A row's id is the same in every export."""
        directory = Path(directory)
        directory.mkdir(parents=True, exist_ok=True)
        for log, rows in self.rows.items():
            selected = [(index, row) for index, row in enumerate(rows) if since <= row[0].date() < until]
            with (directory / f"{log}{suffix}.csv").open("w", newline="", encoding="utf-8") as file:
                writer = csv.writer(file, lineterminator="\n")
                writer.writerow(["id", "date", "user", "pc", *HEADERS[log]])
                for index, (timestamp, *cells) in sorted(selected, key=lambda entry: entry[1][0]):
                    writer.writerow([f"{{{log}-{index}}}", f"{timestamp:%m/%d/%Y %H:%M:%S}", *cells])
        return directory


def write_directory(path, *entries):
    """Each user is (name, user, role, supervisor's name)."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [
        f"{name},{user},{user.lower()}@corp.example,{role},{supervisor}" for name, user, role, supervisor in entries
    ]
    path.write_text("\n".join(["employee_name,user_id,email,role,supervisor", *lines]) + "\n")
