"""``analyze --method autoencoder``."""

import numpy as np
import pandas as pd

from eigenlens.commands.pca.describe import Fit, Request
from eigenlens.core.wording import counted
from eigenlens.models.autoencoder import Autoencoder
from eigenlens.models.pca import PCA
from eigenlens.plot import methods as plots
from eigenlens.report.content import Figure, Finding, Section
from eigenlens.solvers.autoencoder import CHECK_STEPS

# Above this share of PCA's error, the network is not worth the loadings that it gives up.
_WORTHWHILE = 0.9


def run(request: Request) -> Fit:
    """Train an autoencoder, and compare it with PCA on the rows that it did not train on."""
    values, k = request.table.values, request.settings.n_components
    notes = [
        "variance.csv gives each code's own variance. Its shares are another thing: they split "
        "what the model reproduces of the validation rows by how far each code moves that.",
    ]
    if k is None:
        k = min(2, values.shape[1])
        notes.append(f"k = {k} by default, for a picture; choose another number with -k.")
    elif isinstance(k, float):
        k = PCA(k, preprocess=request.settings.recipe).fit(values).n_components_
        notes.append(f"k = {k} is what plain PCA needs for that share of the variance.")
    model = request.settings.configured(Autoencoder(k)).fit(values)
    scores = np.asarray(model.transform(values))
    shares = _shares(model, scores[model.validation_rows_].astype(float))
    held_out = np.isin(np.arange(len(values)), model.validation_rows_)
    errors = {"reconstruction_error": np.asarray(model.reconstruction_error(values))}
    return Fit(
        model,
        scores,
        sections=lambda _: _sections(model),
        account=f"An autoencoder started at the PCA and was trained for "
        f"{counted(model.n_iter_, 'step')}, with {len(model.validation_rows_):,} samples held out.",
        findings=[_gain(model)],
        notes=notes,
        summary={
            "validation_error": model.validation_error_,
            "pca_error": model.pca_error_,
            "n_steps": model.n_iter_,
        },
        tables={"errors.csv": pd.DataFrame({**errors, "validation": held_out}, values.index)},
        variances=(scores.var(axis=0, ddof=1), shares),
    )


def _shares(model: Autoencoder, scores: np.ndarray) -> np.ndarray:
    """For a linear model these are PCA's own shares."""
    whole, means = model.decode(scores), scores.mean(axis=0)
    frozen = (np.where(one, means, scores) for one in np.eye(len(means), dtype=bool))
    moves = np.array([np.square(model.decode(codes) - whole).sum() for codes in frozen])
    return np.asarray(max(model.explained_share_, 0) * moves / (moves.sum() or 1))


def _gain(model: Autoencoder) -> Finding:
    ratio = model.validation_error_ / model.pca_error_ if model.pca_error_ else 1.0
    text = (
        f"On {counted(len(model.validation_rows_), 'validation row')}, the autoencoder leaves "
        f"{ratio:.0%} of the error of a PCA with {counted(model.n_components_, 'component')}."
    )
    if ratio > _WORTHWHILE:
        text += " Plain PCA does about as well, and has loadings."
    return Finding("autoencoder_gain", text, value=ratio)


def _sections(model: Autoencoder) -> list[Section]:
    steps = np.minimum(CHECK_STEPS * np.arange(len(model.history_)), model.n_iter_)
    caption = (
        "Training starts at the PCA and keeps the weights at the lowest point. That point was "
        "chosen on these rows, so new rows will err a little more."
    )
    chart = plots.training_curve(steps, model.history_)
    return [Section("Training", [Figure("training", chart, caption)])]
