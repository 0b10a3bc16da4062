"""A methods paragraph for a paper: what was done, by what versions, and after whom."""

from importlib.metadata import version

import pandas as pd

from eigenlens import __version__
from eigenlens.commands.pca.settings import Settings
from eigenlens.commands.pca.studies import Studies
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted, in_words
from eigenlens.selection.evidence import BIC, CIRCULAR, HORN
from eigenlens.stats.column_steps import ARGUMENTS, arguments_of, name_of
from eigenlens.stats.dependence import Dependence
from eigenlens.stats.recipe import Recipe

_STEPS = {
    "row-center": "centred within each sample",
    "row-sum": "rescaled to the median sample total",
    "snv": "standardised within each sample (SNV)",
    "l2": "rescaled to unit length within each sample",
    "clr": "turned into centred log-ratios, with multiplicative replacement of any zeros",
    "msc": "corrected for multiplicative scatter (MSC) against the mean spectrum",
    "median-ratio": "divided by median-of-ratios size factors",
    "half-min": "set to half the variable's least positive value where missing or zero",
    "top": "restricted to the {:,.0f} most variable variables",
    "observed": "restricted to the variables seen in at least {:.0%} of the samples",
    "savgol": "Savitzky-Golay filtered (window {:.0f}, order {:.0f}, derivative {:.0f})",
    "sqrt": "square-root transformed",
    "log1p": "log(1 + x) transformed",
}
_SCALINGS = {
    "center": "mean-centred",
    "standardize": "mean-centred and scaled to unit variance",
    "pareto": "mean-centred and Pareto scaled",
    "iqr": "mean-centred and divided by the interquartile range",
    "range": "mean-centred and divided by the range",
    "uncentered": "neither centred nor scaled",
}
_NAMES = {
    "mixed": "Mixed principal",
    "kernel": "Kernel principal",
    "robust": "Robust principal",
    "resistant": "Outlier-resistant principal",
    "sparse": "Sparse principal",
    "autoencoder": "Nonlinear principal",
    "tensor": "Multilinear principal",
}
_VARIANCES = {
    "kernel": "the variance in the kernel's feature space",
    "robust": "the variance of the low-rank part",
    "resistant": "the variance of the regular samples",
    "autoencoder": "the variance of the held-out samples",
}
_RULES = {
    HORN: "parallel analysis (Horn, 1965) with permuted variables, at the 95th percentile",
    CIRCULAR: "parallel analysis (Horn, 1965) with circularly shifted variables",
    BIC: "maximum-likelihood factor analysis with the BIC (Schwarz, 1978)",
}
_REFERENCES = {
    "Anderson, 2001": "Anderson (2001), Austral Ecology 26, 32–46.",
    "Bartlett, 1935": "Bartlett (1935), Journal of the Royal Statistical Society 98, 536–543.",
    "Hochberg, 1995": "Benjamini and Hochberg (1995), J. R. Statist. Soc. B 57, 289–300.",
    "others, 1977": "Dempster, Laird and Rubin (1977), J. R. Statist. Soc. B 39, 1–38.",
    "Efron, 1979": "Efron (1979), Annals of Statistics 7, 1–26.",
    "White, 1964": "Hendrickson and White (1964), Br. J. Statist. Psychol. 17, 65–70.",
    "Horn, 1965": "Horn (1965), Psychometrika 30, 179–185.",
    "Kaiser, 1958": "Kaiser (1958), Psychometrika 23, 187–200.",
    "Schwarz, 1978": "Schwarz (1978), Annals of Statistics 6, 461–464.",
    "Candès and": "Candès, Li, Ma and Wright (2011), Robust principal component analysis?",
    "Hubert and": "Hubert, Rousseeuw and Vanden Branden (2005), Technometrics 47, 64–79.",
    "Bader, 2009": "Kolda and Bader (2009), Tensor decompositions and applications.",
    "Pagès, 2004": "Pagès (2004), Analyse factorielle de données mixtes.",
    "Schölkopf and": "Schölkopf, Smola and Müller (1997), Kernel principal component analysis.",
    "Zou and": "Zou, Hastie and Tibshirani (2006), Sparse principal component analysis.",
}


def methods_text(studies: Studies) -> list[str]:
    """The paragraph of plain PCA, and then the works that it cites."""
    model, settings, choice = studies.model, studies.settings, studies.choice
    sentences = _preparation(settings, (model.n_samples_, model.n_features_in_))
    if model.solver_ == "em":
        how = "a censored regression, as values below a detection limit, on " * bool(
            model.censored_features_
        )
        sentences.append(
            f"The {counted(int(studies.n_missing.sum()), 'missing value')} entered through their "
            f"expectation under {how}a regularised Gaussian model, fitted by the EM algorithm "
            "(Dempster and others, 1977)."
        )
    if choice.rule in _RULES:
        rule = _RULES[choice.rule]
        sentences.append(f"By {rule}, the number of components was {choice.k}.")
    sentences.append(_reported(model.explained_variance_ratio_))
    if settings.rotate:
        source = "Kaiser, 1958" if settings.rotate == "varimax" else "Hendrickson and White, 1964"
        sentences.append(f"They were rotated by {settings.rotate} ({source}).")
    return _cited(
        [*sentences, *_resampling(studies), *_tests(studies.associations, studies.dependence)]
    )


def variant_text(
    settings: Settings,
    shape: tuple[int, int],
    account: str,
    shares: Array,
    tests: pd.DataFrame | None,
    dependence: Dependence,
) -> list[str]:
    """The same for a variant, which gives its own ``account``."""
    reported = _reported(shares, _VARIANCES.get(settings.method, "the variance"))
    return _cited([*_preparation(settings, shape), account, reported, *_tests(tests, dependence)])


def _preparation(settings: Settings, shape: tuple[int, int]) -> list[str]:
    software = f"eigenlens {__version__}, NumPy {version('numpy')}, SciPy {version('scipy')}"
    name, recipe = _NAMES.get(settings.method, "Principal"), Recipe.parse(settings.preprocess)
    sentences = [
        f"{name} component analysis was applied to {counted(shape[0], 'sample')} and "
        f"{counted(shape[1], 'variable')} ({software})."
    ]
    if recipe.steps:
        sentences.append(f"Values were {', then '.join(map(_step_words, recipe.steps))}.")
    if settings.adjust:
        labels = in_words(settings.adjust)
        sentences.append(f"The effect of {labels} was removed from each variable by least squares.")
    scaling = _SCALINGS[recipe.scaling]
    if settings.method == "robust":
        scaling = scaling.replace("mean-", "median-").replace("unit variance", "unit robust spread")
    return [
        *sentences,
        f"{'Numbers' if settings.method == 'mixed' else 'Variables'} were {scaling}.",
    ]


def _reported(shares: Array, of: str = "the variance") -> str:
    return f"We report {counted(len(shares), 'component')}, explaining {shares.sum():.1%} of {of}."


def _cited(sentences: list[str]) -> list[str]:
    text = " ".join(sentences)
    return [text, *(reference for key, reference in _REFERENCES.items() if key in text)]


def _step_words(step: str) -> str:
    words = (_STEPS | _SCALINGS).get(name_of(step), f"{step} transformed")
    return words.format(*arguments_of(step)) if name_of(step) in ARGUMENTS else words


def _resampling(studies: Studies) -> list[str]:
    dependence, sentences = studies.dependence, []
    units = "blocks of consecutive samples" if dependence.lag else "samples"
    units = units if dependence.groups is None else "sets of repeated measurements"
    if studies.stability:
        sentences.append(
            f"Uncertainty was assessed by {studies.stability.n_resamples} bootstrap draws of "
            f"{units} (Efron, 1979)."
        )
    return sentences


def _tests(tests: pd.DataFrame | None, dependence: Dependence) -> list[str]:
    sentences = []
    if tests is not None and len(tests):
        how = " with effective sample sizes (Bartlett, 1935)" if dependence.lag else ""
        how = how if dependence.groups is None else " between and within those sets"
        sentences.append(
            f"The scores of {counted(tests['component'].nunique(), 'component')} were tested "
            f"against {in_words(map(str, tests['variable'].unique()))} by F tests on values and on "
            f"ranks{how}, controlling the false discovery rate (Benjamini and Hochberg, 1995), "
            "and together by PERMANOVA on Euclidean distances (Anderson, 2001)."
        )
    return sentences
