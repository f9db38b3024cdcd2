"""What `forget` erases from stored file patterns, and which evidence about other users it keeps."""

import re
from pathlib import Path

import pytest
from office import Office, write_directory
from run_contents import find_files_matching, read_stored_events

import molehunt


def write_office_logs(office):
    write_directory("logs/2023-12.csv", ("Irene Siemens", "USR001", "Clerk", ""))
    return office.write_logs("logs")


def write_logons(path, user):
    Path(path).write_text(f"date,user,pc,activity\n01/16/2024 12:00:00,{user},PC-9,Logon\n")


@pytest.mark.parametrize("name_pattern", ["Irene Siemens", "irene*siemens", "ir?ne?siemens"])
def test_file_patterns_lose_the_name_and_select_the_same_files(name_pattern):
    write_office_logs(Office(people=3, days=3))
    write_logons("logs/Irene Siemens private.csv", "EXCLUDED")
    write_logons("logs/Irene Siemens office 1.csv", "DELETED")
    settings = molehunt.Settings(sources=[{"files": f"{name_pattern} office*", "zone": "Asia/Tokyo"}])
    molehunt.detect("logs", "run", config=settings, exclude=f"{name_pattern} private*")
    Path("logs/Irene Siemens office 1.csv").unlink()
    molehunt.forget("run", user="USR001")
    assert find_files_matching(re.compile("irene|siemens", re.IGNORECASE)) == []

    write_logons("logs/irene siemens office 2.csv", "MATCHED")
    write_logons("logs/Other Person office 3.csv", "UNMATCHED")
    molehunt.detect("logs", "run")
    events = read_stored_events().filter(machine="PC-9")
    assert {user: time.hour for user, time in events["user", "time"].rows()} == {
        "DELETED": 3,
        "MATCHED": 3,
        "UNMATCHED": 12,
    }
    assert find_files_matching(re.compile("irene|siemens", re.IGNORECASE)) == []


def test_a_company_domain_with_the_surname_stays_as_evidence():
    expected_by_url = {
        "https://www.siemens.com/upload": "https://www.siemens.com/upload",
        "jobs.siemens.co.uk/apply": "jobs.siemens.co.uk/apply",
        "https://siemens.de/people/Siemens.zip": "https://siemens.de/people/forgotten.zip",
        "https://siemens.corp.example/": "https://forgotten.corp.example/",
        "https://irenesiemens.com/": "https://forgotten.com/",
    }
    office = Office(people=3, days=3)
    for minute, url in enumerate(expected_by_url):
        office.add_event("http", "USR002", 1, f"10:0{minute}", url, "WWW Upload", "")
    molehunt.detect(write_office_logs(office), "run")
    molehunt.forget("run", user="USR001")
    events = read_stored_events().filter(action="upload").sort("time")
    assert events["target"].to_list() == list(expected_by_url.values())
    assert [site.removeprefix("www.") for site in events["site"]] == [
        "siemens.com",
        "jobs.siemens.co.uk",
        "siemens.de",
        "forgotten.corp.example",
        "forgotten.com",
    ]
