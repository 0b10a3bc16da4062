"""A methods paragraph for a paper: what was done, by what versions, and after whom."""

from importlib.metadata import version

import pandas as pd

from eigenlens import __version__
from eigenlens.commands.pca.settings import Settings
from eigenlens.commands.pca.studies import Studies
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted, in_words
from eigenlens.stats.column_steps import ARGUMENTS, arguments_of, name_of
from eigenlens.stats.dependence import Dependence
from eigenlens.stats.recipe import Recipe
from eigenlens.study.significance import FEWEST_RANKED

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


def methods_text(
    settings: Settings,
    shape: tuple[int, int],
    account: str,
    shares: Array,
    studies: Studies | None,
    tests: pd.DataFrame | None,
    dependence: Dependence,
) -> list[str]:
    """The paragraph around a method's own ``account``, and then the works that it cites."""
    of = _VARIANCES.get(settings.method, "the variance")
    reported = (
        f"We report {counted(len(shares), 'component')}, explaining {shares.sum():.1%} of {of}."
    )
    sentences = [*_preparation(settings, shape), account, reported]
    if settings.rotate:
        source = "Kaiser, 1958" if settings.rotate == "varimax" else "Hendrickson and White, 1964"
        sentences.append(f"They were rotated by {settings.rotate} ({source}).")
    units, how = "samples", ""
    if dependence.groups is not None:
        units, how = "sets of repeated measurements", " between and within those sets"
    elif dependence.lag:
        units = "blocks of consecutive samples"
        how = " with effective sample sizes (Bartlett, 1935)"
    if studies and studies.stability:
        draws = f"{studies.stability.n_resamples} bootstrap draws of {units}"
        sentences.append(f"Uncertainty was assessed by {draws} (Efron, 1979).")
    if tests is not None and len(tests):
        ranks = " and on ranks" * (shape[0] >= FEWEST_RANKED)
        sentences.append(
            f"The scores of {counted(tests['component'].nunique(), 'component')} were tested "
            f"against {in_words(map(str, tests['variable'].unique()))} by F tests on values{ranks}"
            f"{how}, controlling the false discovery rate (Benjamini and Hochberg, 1995), "
            "and together by PERMANOVA on Euclidean distances (Anderson, 2001)."
        )
    text = " ".join(filter(None, sentences))
    references = " ".join(reference for key, reference in _REFERENCES.items() if key in text)
    return [text, references] if references else [text]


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
    scaled = "Numbers" if settings.method == "mixed" else "Variables"
    return [*sentences, f"{scaled} were {scaling}."]


def _step_words(step: str) -> str:
    words = (_STEPS | _SCALINGS).get(name_of(step), f"{step} transformed")
    return words.format(*arguments_of(step)) if name_of(step) in ARGUMENTS else words
