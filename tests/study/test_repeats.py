"""Associations when rows are repeats of a few subjects."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import eigenlens as el

SUBJECTS = np.repeat(np.arange(20), 3)


def repeats(random, columns=1):
    return random.normal(size=(20, columns))[SUBJECTS] + 0.4 * random.normal(size=(60, columns))


def test_a_label_permuted_to_subjects_at_random_is_found_at_the_stated_rate():
    random = np.random.default_rng(0)
    grouped, plain = [], []
    for _ in range(100):
        scores = repeats(random)
        sheet = {"arm": random.permutation(list("ab") * 10)[SUBJECTS], "age": repeats(random)[:, 0]}
        grouped.append(el.associate(scores, sheet, groups=SUBJECTS)["p_value"] < 0.05)
        plain.append(el.associate(scores, sheet, groups=range(len(scores)))["p_value"] < 0.05)
    assert (np.mean(grouped, axis=0) <= 0.1).all()
    assert (np.mean(plain, axis=0) > 0.1).all()


def test_the_tests_are_the_two_sample_and_the_paired_ones():
    random = np.random.default_rng(1)
    pairs = np.repeat(np.arange(15), 2)
    # Scores that are their own ranks make the tests on values and on ranks one.
    scores = stats.rankdata(random.normal(size=15)[pairs] + random.normal(size=30) + [0, 1] * 15)
    sheet = {"arm": np.where(pairs < 7, "a", "b"), "visit": ["before", "after"] * 15}
    found = el.associate(scores, sheet, groups=pairs)["p_value"].tolist()
    means = scores.reshape(15, 2).mean(axis=1)
    expected = stats.ttest_ind(means[:7], means[7:]), stats.ttest_rel(scores[::2], scores[1::2])
    assert found == pytest.approx([test.pvalue for test in expected])


def test_analyze_passes_its_groups_on_and_asks_for_them():
    frame = pd.DataFrame(repeats(np.random.default_rng(2), 6)).add_prefix("x")
    frame = frame.assign(subject=[f"s{x}" for x in SUBJECTS], sex=np.where(SUBJECTS % 2, "f", "m"))
    plain, grouped = (el.analyze(frame, groups=x, quick=True) for x in (None, "subject"))
    assert "repeated_rows" in [finding.topic for finding in plain.findings]
    assert not {"repeated_rows", "confounding"} & {finding.topic for finding in grouped.findings}
    assert set(grouped.studies.associations["variable"]) == {"sex"}


def test_groups_may_name_a_column_of_the_metadata():
    scores = repeats(np.random.default_rng(4))
    sheet = pd.DataFrame({"pig": SUBJECTS.astype(str), "arm": np.where(SUBJECTS % 2, "a", "b")})
    by_name, by_row = (el.associate(scores, sheet, groups=x) for x in ("pig", SUBJECTS))
    assert by_name["p_value"].tolist() == by_row["p_value"].tolist()


def test_a_row_without_a_group_stands_alone():
    frame = pd.DataFrame(repeats(np.random.default_rng(3), 6)).add_prefix("x")
    frame["subject"] = [None, *(f"s{x}" for x in SUBJECTS[1:])]
    assert "Rows were resampled in 21 whole groups." in el.analyze(frame, groups="subject").notes
