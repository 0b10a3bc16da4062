"""A methods paragraph for a paper: what was done, by what versions, and after whom."""

from importlib.metadata import version

from eigenlens import __version__
from eigenlens.commands.pca.studies import Studies
from eigenlens.core.wording import counted, in_words
from eigenlens.selection.evidence import BIC, CIRCULAR, HORN
from eigenlens.stats.column_steps import ARGUMENTS, arguments_of, name_of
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
}


def methods_text(studies: Studies) -> tuple[str, list[str]]:
    """The paragraph, and the works that it cites."""
    model, settings, choice = studies.model, studies.settings, studies.choice
    software = f"eigenlens {__version__}, NumPy {version('numpy')}, SciPy {version('scipy')}"
    sentences = [
        f"Principal component analysis was applied to {counted(model.n_samples_, 'sample')} and "
        f"{counted(model.n_features_in_, 'variable')} ({software})."
    ]
    if steps := Recipe.parse(settings.preprocess).steps:
        done = ", then ".join(map(_step_words, steps))
        sentences.append(f"Values were {done}.")
    if settings.adjust:
        labels = in_words(settings.adjust)
        sentences.append(f"The effect of {labels} was removed from each variable by least squares.")
    sentences.append(f"Variables were {_SCALINGS[model.recipe_.scaling]}.")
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
    sentences.append(
        f"We report {counted(model.n_components_, 'component')}, explaining "
        f"{model.explained_variance_ratio_.sum():.1%} of the variance."
    )
    if settings.rotate:
        source = "Kaiser, 1958" if settings.rotate == "varimax" else "Hendrickson and White, 1964"
        sentences.append(f"They were rotated by {settings.rotate} ({source}).")
    sentences += _inference(studies)
    text = " ".join(sentences)
    return text, [reference for key, reference in _REFERENCES.items() if key in text]


def _step_words(step: str) -> str:
    words = (_STEPS | _SCALINGS).get(name_of(step), f"{step} transformed")
    return words.format(*arguments_of(step)) if name_of(step) in ARGUMENTS else words


def _inference(studies: Studies) -> list[str]:
    dependence, sentences = studies.dependence, []
    units = "blocks of consecutive samples" if dependence.lag else "samples"
    units = units if dependence.groups is None else "sets of repeated measurements"
    if studies.stability:
        sentences.append(
            f"Uncertainty was assessed by {studies.stability.n_resamples} bootstrap draws of "
            f"{units} (Efron, 1979)."
        )
    if studies.associations is not None and len(studies.associations):
        tests = studies.associations
        how = " with effective sample sizes (Bartlett, 1935)" if dependence.lag else ""
        how = how if dependence.groups is None else " between and within those sets"
        sentences.append(
            f"The scores of {counted(tests['component'].nunique(), 'component')} were tested "
            f"against {in_words(map(str, tests['variable'].unique()))} by F tests on values and on "
            f"ranks{how}, controlling the false discovery rate (Benjamini and Hochberg, 1995), "
            "and together by PERMANOVA on Euclidean distances (Anderson, 2001)."
        )
    return sentences
