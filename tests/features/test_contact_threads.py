from datetime import timedelta

from hypothesis import given, settings
from hypothesis import strategies as st
from office import Office, get_workday

import molehunt

FIRST_MAIL_DAY = 15  # after the warm-up period


@settings(max_examples=5)
@given(st.lists(st.integers(0, 30), min_size=1, max_size=20))
def test_a_thread_counts_the_mails_of_the_last_two_weeks(tmp_path_factory, offsets):
    office = Office(people=2, days=FIRST_MAIL_DAY)
    days = [get_workday(FIRST_MAIL_DAY + offset) for offset in offsets]
    for index, day in enumerate(days):
        office.add_mail("USR000", day, f"10:{index:02}", "hiring@rival.example")
    table = molehunt.features(office.write_logs(tmp_path_factory.mktemp("logs"))).table
    expected = {day: sum(day - timedelta(days=14) < other <= day for other in days) for day in days}
    assert dict(table.remove(new_contact_thread=0)["day", "new_contact_thread"].rows()) == expected


def test_a_thread_reason_has_the_mails_that_it_counts():
    office = Office(people=30, days=46)
    office.add_mail("USR000", 15, "07:00", "hiring@rival.example")
    for day in range(38, 46):
        office.add_mail("USR000", day, "10:00", "hiring@rival.example", attachments=1)
    alert = molehunt.detect(office.write_logs("logs"), "run").alerts.filter(user="USR000").row(-1, named=True)
    mail_count = sum(get_workday(day) <= alert["day"] for day in range(38, 46))
    assert (
        f"Reached {mail_count} work mails in two weeks to one new outside contact with no colleague on copy, "
        f"from 10:00 on {get_workday(38)}"
    ) in alert["reasons"]
