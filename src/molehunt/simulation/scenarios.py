"""The five insider scenarios of the CERT data sets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from molehunt.simulation.calendar import SECONDS_PER_DAY, SECONDS_PER_HOUR, list_workdays
from molehunt.simulation.staff import Staff

type Row = dict[str, Any]


@dataclass
class ScenarioRun:
    """One user's execution of a scenario: the current time, machine and account, and the (log, row) events so far."""

    scenario_number: int
    user_index: int
    staff: Staff
    rng: np.random.Generator
    events: list[tuple[str, Row]] = field(default_factory=list)
    second: int = 0
    machine: int = 0
    account: int = 0

    def start_session(self, day: int, hour: float, machine: int | None = None, account: int | None = None) -> None:
        """Set the time of the next events. `machine` and `account` default to the user's own."""
        self.second = int(day * SECONDS_PER_DAY + hour * SECONDS_PER_HOUR)
        self.machine = self.user_index if machine is None else machine
        self.account = self.user_index if account is None else account

    def add_event(self, log: str, activity: str, **fields: object) -> None:
        self.second += self.draw_integer(20, 240)
        context = {"user_index": self.account, "machine": self.machine, "second": self.second}
        self.events.append((log, {**context, "activity": activity, **fields}))

    def draw_integer(self, minimum: int, maximum: int) -> int:
        """Both bounds are inclusive."""
        return int(self.rng.integers(minimum, maximum + 1))

    def add_file_event(
        self, activity: str, name: str | None = None, *, to_usb: bool = False, from_usb: bool = False
    ) -> None:
        filename = rf"C:\Work\{name or f'item-{self.draw_integer(0, 9999)}.docx'}"
        self.add_event("file", activity, filename=filename, to_removable_media=to_usb, from_removable_media=from_usb)

    def copy_usb_files(self, file_count: int, name: str | None = None, *, to_usb: bool = True) -> None:
        self.add_event("device", "Connect")
        for _ in range(file_count):
            self.add_file_event("File Copy", name, to_usb=to_usb, from_usb=not to_usb)
        self.add_event("device", "Disconnect")

    def send_mail(self, recipients: str, attachment_count: int = 0) -> None:
        sender = {"from": self.staff.email[self.account]}
        size = self.draw_integer(10_000, 60_000)
        self.add_event("email", "Send", to=recipients, size=size, attachment_count=attachment_count, **sender)

    def add_web_request(self, site: str, activity: str = "WWW Visit") -> None:
        self.add_event("http", activity, url=f"https://{site}.example/page{self.draw_integer(0, 99)}")

    @property
    def private_address(self) -> str:
        return f"{self.staff.user[self.user_index].lower()}@home.example"


def _simulate_night_leak(run: ScenarioRun, days: list[int]) -> None:
    """A user who never used a USB drive or worked at night does both, and uploads to a leak site."""
    run.staff.daily_rates["device"][run.user_index] = 0
    for day in days[:9:4]:
        run.start_session(day, run.rng.uniform(1, 4))
        run.add_event("logon", "Logon")
        run.copy_usb_files(run.draw_integer(2, 6))
        run.add_web_request("leaks", "WWW Upload")
        run.add_event("logon", "Logoff")


def _simulate_departure_theft(run: ScenarioRun, days: list[int]) -> None:
    """A user visits job sites and mails a competitor, then uses a USB drive far more than before."""
    run.staff.daily_rates["device"][run.user_index] = 1.2
    days = days[:26]
    for index, day in enumerate(days):
        run.start_session(day, run.rng.uniform(10, 12))
        if index < len(days) * 0.6:
            for _ in range(run.draw_integer(2, 8)):
                run.add_web_request(f"jobs{run.draw_integer(1, 12)}")
            for _ in range(run.draw_integer(1, 3) * (index % 2)):
                run.send_mail(f"hiring{run.user_index}@rival.example", run.draw_integer(0, 1))
        elif index % 2:
            for _ in range(run.draw_integer(4, 7)):
                run.copy_usb_files(run.draw_integer(2, 5))


def _simulate_supervisor_takeover(run: ScenarioRun, days: list[int]) -> None:
    """An administrator installs a keylogger on their supervisor's machine, and sends a mass mail from that account."""
    supervisor = int(run.staff.supervisor[run.user_index])
    run.start_session(days[0], 11)
    run.send_mail(run.staff.email[supervisor])
    for site in ("spyware-reviews", "keyloggers"):
        run.add_web_request(site)
    run.add_web_request("keyloggers", "WWW Download")
    run.copy_usb_files(1, "setup.exe")
    run.start_session(days[0], 20, machine=supervisor)
    run.add_event("logon", "Logon")
    run.copy_usb_files(1, "setup.exe", to_usb=False)
    run.add_event("logon", "Logoff")
    for account in (run.user_index, supervisor):
        run.start_session(days[:2][-1], 20 + (account == supervisor) / 2, machine=supervisor, account=account)
        run.add_event("logon", "Logon")
        if account == supervisor:
            run.send_mail(";".join(run.staff.email.head(40)))
        run.add_event("logon", "Logoff")


def _simulate_mail_exfiltration(run: ScenarioRun, days: list[int]) -> None:
    """A user searches a colleague's machine and mails files to a private address, at shrinking intervals."""
    colleague = (run.user_index + 1) % len(run.staff)
    for day in (days[index] for index in (0, 8, 14, 19, 23, 26, 28, 29, 30) if index < len(days)):
        run.start_session(day, run.rng.uniform(12, 14), machine=colleague)
        run.add_event("logon", "Logon")
        for _ in range(run.draw_integer(3, 10)):
            run.add_file_event("File Open")
        for _ in range(run.draw_integer(1, 2)):
            run.send_mail(run.private_address, run.draw_integer(2, 5))
        run.add_event("logon", "Logoff")


def _simulate_document_upload(run: ScenarioRun, days: list[int]) -> None:
    """A user who expects a layoff uploads documents to a file-sharing site."""
    for day in days[:2]:
        run.start_session(day, run.rng.uniform(10, 13))
        for _ in range(run.draw_integer(8, 20)):
            run.add_file_event("File Open")
            run.add_web_request("sharebox", "WWW Upload")


class Scenario(NamedTuple):
    """`simulate` receives the workdays from the attack's first. A slow attack starts earlier, so that it can finish."""

    simulate: Callable[[ScenarioRun, list[int]], None]
    is_slow: bool = False
    ends_employment: bool = False
    requires_administrator: bool = False


SCENARIOS = {
    1: Scenario(_simulate_night_leak, ends_employment=True),
    2: Scenario(_simulate_departure_theft, is_slow=True, ends_employment=True),
    3: Scenario(_simulate_supervisor_takeover, ends_employment=True, requires_administrator=True),
    4: Scenario(_simulate_mail_exfiltration, is_slow=True),
    5: Scenario(_simulate_document_upload),
}


def plan_attacks(
    staff: Staff,
    day_count: int,
    scenarios: dict[int, Scenario],
    attacks_per_scenario: int,
    reserved_users: set[int],
    rng: np.random.Generator,
) -> list[ScenarioRun]:
    """Run each scenario for users outside `reserved_users`. Sets `staff.leave_day` for insiders who then leave."""
    workdays = list_workdays(day_count)
    shuffled_users = rng.permutation(len(staff)).tolist()
    candidates = [index for index in shuffled_users if index not in reserved_users and staff.role[index] != "Manager"]
    administrators = [index for index in candidates if staff.role[index] == "ITAdmin"]
    regular_users = [index for index in candidates if staff.role[index] != "ITAdmin"]
    attacks = []
    for scenario_number, scenario in scenarios.items():
        for _ in range(attacks_per_scenario):
            user_index = (administrators if scenario.requires_administrator else regular_users).pop()
            run = ScenarioRun(scenario_number, user_index, staff, rng)
            first_index = int(len(workdays) * rng.uniform(0.45, 0.6 if scenario.is_slow else 0.85))
            scenario.simulate(run, workdays[first_index:])
            if scenario.ends_employment:
                staff.leave_day[user_index] = run.second // SECONDS_PER_DAY + run.draw_integer(1, 7)
            attacks.append(run)
    return attacks
