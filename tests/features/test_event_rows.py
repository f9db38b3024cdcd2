from pathlib import Path

from office import Office


def test_each_event_is_a_row_with_its_hour_and_weekday(command):
    office = Office()
    office.add_event("logon", "USR002", 6, "23:59", "Logoff", pc="PC-9")
    office.add_event("device", "USR001", 0, "07:30", "Connect")
    assert command("features", office.write_logs("logs"), "--kind", "event", "--out", "events.csv").status == 0
    assert Path("events.csv").read_text().splitlines() == [
        "user,time,hour,weekday,machine,kind,action",
        "USR001,2024-01-15T07:30:00Z,7,1,PC-USR001,device,connect",
        "USR002,2024-01-23T23:59:00Z,23,2,PC-9,logon,logoff",
    ]
