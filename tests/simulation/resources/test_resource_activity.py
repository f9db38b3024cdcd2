import numpy as np
import polars as pl
import pytest
from polars import col

from molehunt.simulation.resources.activity import FIRST_DAY, simulate_accesses
from molehunt.simulation.resources.organisation import draw_organisation
from molehunt.simulation.resources.tree import Layout, draw_tree


def simulate_organisation(seed, layout=Layout.FILES):
    rng = np.random.default_rng(seed)
    organisation = draw_organisation(60, 70, layout, rng)
    accesses = simulate_accesses(organisation, rng).with_columns(
        user=col("user").str.strip_prefix("user").cast(int),
        day=(col("day") - FIRST_DAY).dt.total_days(),
        area=col("resource").str.replace(r"/f\d+$", ""),
    )
    return organisation, accesses


@pytest.fixture(scope="module")
def simulations():
    return [simulate_organisation(seed) for seed in range(4)]


@pytest.mark.parametrize("layout", Layout)
def test_a_tree_has_distinct_paths_and_the_parent_of_each(layout):
    paths = draw_tree(layout, np.random.default_rng(0)).paths
    assert paths.is_unique().all()
    assert {path.rpartition("/")[0] for path in paths} - {""} <= set(paths)


@pytest.mark.parametrize("layout", Layout)
def test_a_seed_determines_the_accesses_and_all_lie_in_the_tree(layout):
    organisation, accesses = simulate_organisation(1, layout)
    assert accesses.equals(simulate_organisation(1, layout)[1])
    assert set(accesses["area"]) <= set(organisation.tree.paths)


def test_teammates_share_more_areas_than_other_users(simulations):
    for organisation, accesses in simulations:
        areas = {user: set(group["area"]) for (user,), group in accesses.group_by("user")}
        overlaps = {True: [], False: []}
        for first, second in ((first, second) for first in areas for second in areas if first < second):
            overlap = len(areas[first] & areas[second]) / len(areas[first] | areas[second])
            overlaps[bool(organisation.teams[first] == organisation.teams[second])].append(overlap)
        assert np.mean(overlaps[True]) > np.mean(overlaps[False])


def test_members_use_a_projects_areas_mostly_while_it_runs(simulations):
    is_in_project = {True: [], False: []}
    for organisation, accesses in simulations:
        for project in organisation.projects:
            areas = set(organisation.tree.paths.gather(project.areas))
            for day, area in accesses.filter(col("user").is_in(project.members.tolist())).select("day", "area").rows():
                is_in_project[project.first_day <= day < project.end_day].append(area in areas)
    assert np.mean(is_in_project[True]) > 2 * np.mean(is_in_project[False])


def test_users_work_only_while_employed(simulations):
    for organisation, accesses in simulations:
        users, days = accesses.select("user", "day").to_numpy().T
        assert (organisation.schedule.join_days[users] <= days).all()
        assert (days < organisation.schedule.leave_days[users]).all()


def test_there_are_sparse_users_and_benign_days_of_hundreds_of_files(simulations):
    counts = pl.concat(
        accesses.group_by("user", "day").agg(col("resource").n_unique(), simulation=index)
        for index, (_, accesses) in enumerate(simulations)
    )
    active_day_counts = counts.group_by("simulation", "user").len()["len"]
    assert active_day_counts.quantile(0.1) < 15 < 35 < active_day_counts.quantile(0.9)
    assert counts["resource"].max() > max(200, 10 * counts["resource"].median())
