"""One interface: a name keeps its meaning, and a command loads only what it uses."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import eigenlens as el

WINE = Path(__file__).parent.parent / "examples" / "wine.csv"
CALLABLES = {
    name: value
    for name in el.__all__
    if inspect.isfunction(value := getattr(el, name)) or hasattr(value, "fit")
}
STUDIES = "choose_k stability compare_routes interpret six_views rotate domain_gap neighbour_recall"
NOT_FOR_A_CSV = "PIL av dask h5py matplotlib numba onnx python_calamine skimage torch trimesh"


@pytest.mark.parametrize("name", STUDIES.split())
def test_a_study_takes_the_model_then_the_data_and_the_recipe_last(name):
    parameters = inspect.signature(CALLABLES[name]).parameters
    positional = [x.name for x in parameters.values() if x.kind is not x.KEYWORD_ONLY]
    assert positional[0] in ("model", "X", "source")
    if "X" in positional:
        assert positional.index("X") == (positional[0] == "model")
    if "preprocess" in parameters:
        assert positional[-1] == "preprocess"
    if "random_state" in parameters:
        assert parameters["random_state"].default == 0


def test_order_always_gives_the_order_of_levels():
    signatures = {name: inspect.signature(value).parameters for name, value in CALLABLES.items()}
    takers = {name for name, parameters in signatures.items() if "order" in parameters}
    assert takers == {"MixedPCA", "analyze", "associate", "compare_routes", "confounding"}


def test_help_and_completion_find_the_names_that_load_late():
    assert {"read", "write", "fit_plane"} <= set(dir(el.cloud))


def test_commands_on_a_table_load_no_library_for_other_data(tmp_path):
    commands = [
        ["transform", "wine.npz", str(WINE), "--out", "scores.csv"],
        ["monitor", "fit", str(WINE), "--out", "monitor.npz", "--no-page"],
        ["monitor", "check", "monitor.npz", str(WINE)],
        ["gap", str(WINE), str(WINE), "--quick"],
        ["adapt", str(WINE), str(WINE), "--quick", "--out", "adapted.csv"],
    ]
    el.save(el.PCA(2).fit(el.read_table(WINE).values), tmp_path / "wine.npz")
    code = (
        "import sys; from eigenlens.cli.main import main\n"
        f"statuses = [main(words) for words in {commands!r}]\n"
        f"print(statuses, [x for x in {NOT_FOR_A_CSV.split()!r} if x in sys.modules])"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed.splitlines()[-1] == f"{[0] * len(commands)} []"
