"""A flag means the same in every command that has it."""

from pathlib import Path

import pytest


@pytest.fixture
def commands(wine_csv):
    parts = ("--source.where", "cultivar=A", "--target.where", "cultivar=B")
    return {
        "analyze": ("analyze", wine_csv, "--quick"),
        "monitor": ("monitor", "fit", wine_csv, "--out", "monitor.npz"),
        "gap": ("gap", wine_csv, wine_csv, *parts, "--quick"),
    }


@pytest.mark.parametrize("name", ["analyze", "monitor", "gap"])
def test_k_is_a_count_a_share_or_auto(cli, commands, name):
    def kept(*flags):
        return cli(*commands[name], *flags, "--json").json["n_components"]

    assert kept("-k", "4") == 4
    assert kept("-k", "auto") == kept()
    assert 1 < kept("-k", "0.6") < kept("-k", "0.9") == kept("-k", "90%")
    assert cli(*commands[name], "-k", "2.7").status == 2
    assert '"many" is no number' in cli(*commands[name], "-k", "many").err


def test_rates_take_percentages_and_shrinkage_takes_auto(cli, commands):
    flags = ("--false-alarm", "5%", "--max-missing", "50%", "--shrinkage", "auto", "--json")
    assert cli(*commands["monitor"], *flags).json["false_alarm"] == 0.05


def test_an_html_name_gets_the_page_alone(cli, commands, wine_csv):
    cli(*commands["monitor"])
    check = ("monitor", "check", "monitor.npz", wine_csv)
    for number, command in enumerate([commands["analyze"], commands["gap"], check]):
        assert cli(*command, "--out", f"pages/{number}.html").status == 0
    assert [page.read_text()[:15] for page in Path("pages").iterdir()] == ["<!doctype html>"] * 3


@pytest.mark.parametrize("command", ["analyze", "transform", "monitor fit", "gap", "cloud plane"])
def test_help_gives_no_default_for_an_absent_flag(cli, command):
    text = cli(*command.split(), "--help").out
    assert "--json" in text
    assert not any(f"default: {word}" in text for word in ("False", "None", "()"))
