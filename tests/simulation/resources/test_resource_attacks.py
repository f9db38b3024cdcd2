from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from molehunt.simulation.resources.attacks import (
    AttackKind,
    AttackPlan,
    Selection,
    Victim,
    build_attack,
    index_background,
    inject_attacks,
)

DAYS = [date(2024, 1, 1) + timedelta(days=day) for day in range(0, 80, 2)]
# Ann and Bo work in sales, Cy and Di in legal, all from 9:00 to 14:00 on every second day.
ACCESSES = pl.DataFrame(
    [
        (user, day, 9 + index, f"share/{area}/{user}{day.day}-{index}")
        for user, area in {"ann": "sales", "bo": "sales", "cy": "legal", "di": "legal"}.items()
        for day in DAYS
        for index in range(6)
    ],
    schema={"user": pl.String, "day": pl.Date, "hour": pl.Int8, "resource": pl.String},
    orient="row",
)


def build_test_attack(plan, first_day=DAYS[20], accesses=ACCESSES):
    return build_attack(Victim(index_background(accesses), "ann", first_day), plan, np.random.default_rng(0))


@pytest.mark.parametrize("selection", Selection)
@pytest.mark.parametrize(
    ("kind", "day_count", "daily_count", "area"),
    [
        (AttackKind.BULK_FOREIGN, 1, 100, "legal"),
        (AttackKind.BULK_OWN, 1, 100, "sales"),
        (AttackKind.SNOOPING, 3, 10, "legal"),
        (AttackKind.LOW_AND_SLOW, 12, 4, "legal"),
        (AttackKind.OFF_HOURS, 2, 20, "sales"),
    ],
)
def test_an_attack_has_the_areas_days_and_size_of_its_plan(kind, day_count, daily_count, area, selection):
    attack = build_test_attack(AttackPlan(kind, day_count, daily_count, selection))
    accesses = attack.accesses
    assert set(accesses["user"]) == {"ann"}
    assert sorted(set(accesses["day"])) == DAYS[20 : 20 + day_count]
    assert {resource.split("/")[1] for resource in accesses["resource"]} == {area}
    assert set(accesses["resource"]) <= set(ACCESSES["resource"])
    assert 0.5 < accesses.height / (day_count * daily_count) < 2
    assert set(accesses["hour"]).isdisjoint(range(9, 18)) == (kind is AttackKind.OFF_HOURS)
    assert attack.removed_rows.is_empty()


def test_a_takeover_moves_the_accesses_of_a_colleague_with_other_work():
    attack = build_test_attack(AttackPlan(AttackKind.TAKEOVER, 5, 1))
    moved = ACCESSES[attack.removed_rows]
    assert set(moved["user"]) in ({"cy"}, {"di"})
    assert sorted(set(moved["day"])) == DAYS[20:23]
    assert attack.accesses.equals(moved.with_columns(user=pl.lit("ann")))


def test_unseen_files_are_new_names_in_known_directories():
    resources = build_test_attack(AttackPlan(AttackKind.BULK_FOREIGN, 1, 50, unseen_fraction=1)).accesses["resource"]
    assert set(resources).isdisjoint(ACCESSES["resource"])
    assert resources.str.starts_with("share/legal/").all()


def test_no_attack_is_built_without_history_or_foreign_resources():
    plan = AttackPlan(AttackKind.SNOOPING, 1, 10)
    assert build_test_attack(plan, first_day=DAYS[2]) is None
    assert build_test_attack(plan, accesses=ACCESSES.filter(pl.col("user").is_in(["ann", "bo"]))) is None


def test_labels_are_exactly_the_days_with_added_accesses():
    accesses, labels = inject_attacks(ACCESSES, [AttackKind.BULK_OWN, AttackKind.SNOOPING], np.random.default_rng(0))
    changed_days = accesses.group_by("user", "day").len().filter(pl.col("len") != 6)
    assert set(changed_days.select("user", "day").rows()) == set(labels.select("user", "day").rows())
    assert labels["user"].n_unique() == labels["kind"].n_unique() == 2


def test_an_area_is_the_directory_of_a_path_or_else_the_resource_itself():
    areas = {
        "d1/f2": "d1",
        "d1/d5/f2": "d1/d5",
        "C:/plan.docx": "C:",
        "C:/Work/plan.docx": "C:/Work",
        "https://corp.example/wiki/page": "https://corp.example/wiki",
        "https://corp.example/page": "https://corp.example/page",
        "ann@corp.example": "ann@corp.example",
    }
    assert index_background(pl.DataFrame({"resource": list(areas)}))["area"].to_list() == list(areas.values())
