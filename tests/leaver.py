"""An office for investigations. Lena Quillon (USR001) has resigned, and Max Ferrow (USR002) has a case."""

from office import Office, format_user_id, get_workday, write_directory

MARKUP = "<img src=x onerror=document.title='run'>"
LONG_PATH = "D:/archive/" + "unbroken" * 40 + ".docx"
NAMES = ["Boris Tannhauser", "Lena Quillon", "Max Ferrow", "Ada Twinley", "Ada Twinley", "Jörg Müller"]
NAMES += ["Ann Kestrel", "Mary Ann Kestrel"]
# Nothing that Lena's page shows by default may contain these.
OTHER_IDENTITIES = ["tannhauser", "ferrow", "usr000", "usr002", "secret.friend", "old.client"]


def build_office():
    office = Office(people=len(NAMES), days=40)
    for day in (1, 31):
        office.add_mail("USR001", day, "10:00", "old.client@client.example")
        office.add_event("http", "USR001", day, "10:05", "http://news.example/", "WWW Visit", "text")
    office.add_event("http", "USR001", 3, "10:05", "http://early.example/", "WWW Visit", "text")
    office.add_usb_activity("USR001", 2, files=1, name="D:/Usual/Notes.txt")
    office.add_usb_activity("USR001", 32, files=1, name="d:/usual/notes.txt")
    for name in ("D:/board/Max Ferrow appraisal.docx", f"D:/board/{MARKUP}", LONG_PATH):
        office.add_usb_activity("USR001", 33, times=0, files=1, name=name)
    recipients = "secret.friend@freemail.example;old.client@client.example;usr002@corp.example"
    office.add_mail("USR001", 34, "10:00", recipients, attachments=2, size=5000)
    office.add_event("http", "USR001", 35, "10:05", "http://drop.example/up?as=usr002", "WWW Upload", "text")
    office.add_event("http", "USR001", 35, "10:06", "http://wiki.corp.example/up", "WWW Upload", "text")
    office.add_usb_exfiltration("USR002", 30)
    return office


def write_logs(directory):
    logs = build_office().write_logs(directory)
    entries = [(name, format_user_id(index), "Clerk", NAMES[0]) for index, name in enumerate(NAMES)]
    write_directory(logs / "staff.csv", *entries, ("Ida Idle", "USR050", "Clerk", NAMES[0]))
    (logs / "hr.csv").write_text(
        f"user,Hire Date,Notice Date,Termination Date\nUSR001,2020-05-04,{get_workday(29)},{get_workday(45)}\n"
    )
    return logs
