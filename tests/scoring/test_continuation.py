from office import Office, format_user_id, get_workday

import molehunt

INSIDER, COLLEAGUE = format_user_id(0), format_user_id(1)
THEFT_DAYS, FAINT_DAY, IDLE_DAY = (30, 31, 32), 44, 45


def test_a_faint_day_after_a_clear_attack_counts_and_an_idle_day_does_not():
    office = Office(people=30, days=IDLE_DAY + 1)
    for day in range(FAINT_DAY):
        for number in range(30):
            office.add_usb_activity(format_user_id(number), day, times=office.random.choice([0, 1, 1, 2, 3]))
    for day in THEFT_DAYS:
        office.add_usb_exfiltration(INSIDER, day)
    for user in (INSIDER, COLLEAGUE):
        office.add_usb_activity(user, FAINT_DAY, times=4)
    scores = molehunt.detect(office.write_logs("logs"), "run").scores

    def get_score(user, day):
        return scores.filter(user=user, day=get_workday(day))["score"].item()

    assert get_score(INSIDER, FAINT_DAY) > get_score(COLLEAGUE, FAINT_DAY) + 2
    assert get_score(INSIDER, IDLE_DAY) < 0
