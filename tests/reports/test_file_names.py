import re
from contextlib import chdir
from pathlib import Path

from office import Office, get_workday

import molehunt
from molehunt.reports.file_names import shorten_file_names


def test_a_name_has_as_many_directories_as_tell_it_from_the_others():
    paths = ["/srv/eu/mail/1.log", "/srv/us/mail/1.log", "/srv/us/web/1.log", "/srv/us/web/2.log", "1.log"]
    expected = ["eu/mail/1.log", "us/mail/1.log", "web/1.log", "2.log", "1.log"]
    assert list(shorten_file_names(paths).values()) == expected


def test_event_locations_tell_apart_files_that_earlier_runs_read_under_the_same_name():
    office = Office(people=12, days=35)
    office.add_usb_exfiltration("USR001", 25)
    office.add_usb_exfiltration("USR002", 33)
    office.write_logs("east/logs", until=get_workday(30))
    office.write_logs("west/logs", since=get_workday(30))
    run_directory = Path("run").absolute()
    for directory in ("east", "west"):
        with chdir(directory):
            molehunt.detect("logs", run_directory)
    locations = set(re.findall(r"([\w/]*device\.csv):\d+", Path("run/report.html").read_text()))
    assert locations == {"logs/device.csv", "west/logs/device.csv"}
