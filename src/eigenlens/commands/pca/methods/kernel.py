"""``analyze --method kernel``."""

from typing import Any

import numpy as np

from eigenlens.commands.pca.describe import Fit, Request
from eigenlens.core.parameters import check_count_or_fraction
from eigenlens.core.wording import component_names, counted
from eigenlens.models.kernel import KernelPCA
from eigenlens.models.pca import PCA
from eigenlens.plot import methods as plots
from eigenlens.report.content import Figure, Finding, Section
from eigenlens.stats.spectrum import count_for_share

# A kernel's spectrum seldom has an elbow, so this many are kept unless told; a share may take more.
_DEFAULT_COUNT, _MOST_BY_SHARE = 6, 100
# Pre-images hold a weight per column and anchor row, so wider tables get none unless asked.
_WIDEST_PREIMAGE = 1000
# Scores are compared with this many linear components, and are new below this explained share.
_LINEAR_COMPONENTS, _NEW = 20, 0.5
# Landmarks that err by more than this deserve a caution.
_ROUGH = 0.05
_WITH_GAMMA = ("rbf", "poly", "sigmoid", "laplacian")


def run(request: Request) -> Fit:
    """Fit an RBF kernel PCA, unless the options name another kernel."""
    values, settings, wanted = request.table.values, request.settings, request.settings.n_components
    model = settings.configured(KernelPCA(kernel="rbf", gamma="auto", remove_zero_eig=True))
    notes = ["Shares are of the variance in the kernel's feature space."]
    if wanted is None:
        k: Any = _DEFAULT_COUNT
        notes.append(f"Up to {k} components are kept by default; choose another number with -k.")
    elif isinstance(k := check_count_or_fraction("n_components", wanted, len(values)), float):
        trial = settings.configured(KernelPCA(_MOST_BY_SHARE, kernel="rbf", gamma="auto"))
        k = count_for_share(trial.fit(values).explained_variance_ratio_, 1.0, k)
        notes.append(f"A share of the variance keeps at most {_MOST_BY_SHARE} kernel components.")
    if "fit_inverse_transform" not in settings.parameters and model.kernel != "precomputed":
        model.set_params(fit_inverse_transform=values.shape[1] <= _WIDEST_PREIMAGE)
    scores = np.asarray(model.set_params(n_components=k).fit_transform(values))
    linear = _linear_shares(request, scores, len(model.kept_features_))
    if isinstance(model.gamma, str):
        notes.append(
            f"gamma = {model.gamma_:.4g} comes from the data; change it with --set gamma=."
        )
    gamma = f", with gamma = {model.gamma_:.4g}" if model.kernel in _WITH_GAMMA else ""
    return Fit(
        model,
        scores,
        sections=lambda _: _sections(model, linear),
        account=f"The kernel was {model.kernel}{gamma} (Schölkopf and others, 1997).",
        findings=_findings(model, linear),
        notes=notes,
        summary={
            "kernel": model.kernel,
            "gamma": model.gamma_,
            "solver": model.solver_,
            "variance_error": model.variance_error_,
            "n_landmarks": None if model.landmarks_ is None else len(model.landmarks_),
            "linear_share": linear,
        },
    )


def _linear_shares(request: Request, scores: Any, columns: int) -> Any:
    """The share of each kernel score that the leading linear components reproduce."""
    rows = len(scores)
    # With nearly as many components as rows, any score could be reproduced.
    count = max(1, min(_LINEAR_COMPONENTS, columns, rows // 10))
    linear = PCA(count, preprocess=request.settings.recipe, whiten=True)
    plain = linear.fit_transform(request.table.values)
    overlap = np.square(np.asarray(plain).T @ scores).sum(axis=0) / (rows - 1)
    return np.minimum(overlap / np.maximum(np.square(scores).sum(axis=0), np.finfo(float).tiny), 1)


def _findings(model: KernelPCA, linear: Any) -> list[Finding]:
    share = float(model.explained_variance_ratio_.sum())
    kept = counted(len(linear), "component")
    text = f"The {model.kernel} kernel keeps {share:.0%} of its variance in {kept}."
    findings = [Finding("kernel_share", text, value=share)]
    new = [name for name, x in zip(component_names(len(linear)), linear, strict=True) if x < _NEW]
    text = "Plain PCA reproduces most of every component, so the kernel shows little that is new."
    if new:
        named = ", ".join(new[:_DEFAULT_COUNT])
        text = f"Plain PCA reproduces less than half of {named}: look there for curves and rings."
    findings.append(Finding("nonlinear_components", text, value=len(new)))
    if model.landmarks_ is not None:
        error = model.variance_error_
        text = (
            f"The kernel was approximated from {len(model.landmarks_):,} landmark rows. The "
            f"variances are low by up to about {error:.1%}; --set n_landmarks= takes more rows."
        )
        findings.append(Finding("landmarks", text, "caution" if error > _ROUGH else "info", error))
    return findings


def _sections(model: KernelPCA, linear: Any) -> list[Section]:
    names, shares = component_names(len(linear)), model.explained_variance_ratio_
    parts = {"Plain PCA sees this too": shares * linear, "Nonlinear": shares * (1 - linear)}
    bars = plots.share_bars(names, parts, "Share of the variance in feature space", stacked=True)
    caption = "Each bar is split by how much of the score the leading linear components reproduce."
    return [Section("What the kernel adds", [Figure("kernel-components", bars, caption)])]
