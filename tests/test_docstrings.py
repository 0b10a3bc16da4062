"""Every public name says what it takes and gives, and its example runs."""

import doctest
import inspect
import re

import pytest
from sklearn.base import BaseEstimator

import eigenlens as el
from eigenlens.adapt.trial import held_out_trial

PUBLIC = {"held_out_trial": held_out_trial} | {
    f"{module.__name__}.{name}": value
    for module in (el, el.cloud, el.image, el.plot)
    for name in module.__all__
    if callable(value := getattr(module, name))
}
FUNCTIONS = {name: value for name, value in PUBLIC.items() if inspect.isfunction(value)}
CLASSES = {name: value for name, value in PUBLIC.items() if inspect.isclass(value)}
ESTIMATORS = {name: value for name, value in CLASSES.items() if issubclass(value, BaseEstimator)}
METHODS = {
    method.__qualname__: method
    for kind in CLASSES.values()
    for name, method in inspect.getmembers(kind, lambda x: callable(x) and inspect.isroutine(x))
    if name[0] != "_" and (getattr(method, "__module__", None) or "").startswith("eigenlens")
}


def section(value, *titles):
    pattern = rf"^(?:{'|'.join(titles)})\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)"
    return "".join(re.findall(pattern, inspect.getdoc(value) or "", re.DOTALL | re.MULTILINE))


def entries(text):
    heads = [line.split(" : ")[0] for line in text.splitlines() if line[:1].strip()]
    return {name.strip(" *") for head in heads for name in head.split(",")}


@pytest.mark.parametrize("name", [*FUNCTIONS, *ESTIMATORS, *METHODS])
def test_parameters_and_results_are_described(name):
    value = (PUBLIC | METHODS)[name]
    signature = inspect.signature(value)
    assert entries(section(value, "Parameters")) == set(signature.parameters) - {"self"}
    if name in ESTIMATORS:
        assert section(value, "Attributes")
    elif signature.return_annotation is not None:
        assert section(value, "Returns", "Yields")


@pytest.mark.parametrize("name", [x for x in CLASSES if not issubclass(CLASSES[x], Exception)])
def test_attributes_are_described(name):
    assert section(CLASSES[name], "Attributes")


@pytest.mark.parametrize("name", [*FUNCTIONS, *ESTIMATORS])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_example_runs(name):
    if PUBLIC[name] in (el.Autoencoder, el.ImageMonitor):
        pytest.importorskip("torch")
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, name, 0)
    report = []
    outcome = doctest.DocTestRunner().run(example, out=report.append)
    assert outcome.attempted
    assert not outcome.failed, "".join(report)
