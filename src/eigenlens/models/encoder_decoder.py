"""Scores, reconstructions and residuals, for any model with an encoder and a decoder."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from eigenlens.core.devices import cast
from eigenlens.core.parameters import check_choice
from eigenlens.core.typing import Array, Data, Tile
from eigenlens.export.recipe import preprocessing, undoing
from eigenlens.export.stages import Formula, Linear, Stage, through
from eigenlens.models.base import ComponentModel
from eigenlens.sources import tiles
from eigenlens.sources.checks import require_finite_cells
from eigenlens.sources.source import Source, TileMap
from eigenlens.stats.steps import CELL_STEPS, mending_count

#: A function of a dense block of rows. It holds what it needs of the model, so a lazy result is
#: not changed by a later fit.
BlockMap = Callable[[Array], Array]


class EncoderDecoder(ComponentModel):
    """A subclass supplies ``_encoder`` and ``_decoder``, between preprocessed rows and scores."""

    components_: Array
    _allows_missing = False

    def inverse_transform(self, X: Data) -> Array:
        """The rows that have these scores, in original units.

        Scores do not hold what a row step removed, so those steps stay applied; ``reconstruct``
        undoes them too.

        Parameters
        ----------
        X : array or frame of shape (n, k)
            What ``transform`` returned.

        Returns
        -------
        array of shape (n, p)
        """
        self._check_fitted()
        undo = self.recipe_.undo
        if self.n_components_ == 0:
            return undo(self._decoder(np.float64)(np.empty((len(X), 0))))
        source = self._in_arithmetic(self._open_scores(X))
        decode, dtype = self._inverse(source.dtype), source.dtype
        return self._rows_out(source, lambda tile: undo(decode(cast(tiles.dense(tile), dtype))))

    def reconstruct(self, X: Data) -> Any:
        """Each row as the model sees it, in original units.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)

        Returns
        -------
        array or frame of shape (n, p)
        """
        rows = self._on_rows(X, lambda source: self._rows_out(source, self._reconstructor(source)))
        return self._like_input(rows, X)

    def residuals(self, X: Data, *, units: Literal["original", "preprocessed"] = "original") -> Any:
        """What the model leaves out: ``X - reconstruct(X)``. Missing cells stay NaN.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
        units : {"original", "preprocessed"}
            In preprocessed units, each row's squares sum to its ``reconstruction_error``.

        Returns
        -------
        array or frame of shape (n, p)
        """
        check_choice("units", units, ("original", "preprocessed"))
        return self._like_input(self._on_rows(X, lambda x: self._residual_rows(x, units)), X)

    def reconstruction_error(self, X: Data) -> Any:
        """Each row's squared residuals over its observed cells, in preprocessed units (SPE).

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)

        Returns
        -------
        array or series of shape (n,)
        """
        errors = self._on_rows(X, lambda rows: self._output(rows, self._squared_errors(rows), ()))
        return self._labelled(errors, X, None, "reconstruction_error")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._allows_missing
        return tags

    def _encoder(self, source: Source) -> BlockMap:
        """From preprocessed rows of the source to their scores."""
        raise NotImplementedError

    def _decoder(self, dtype: Any) -> BlockMap:
        """From scores of this type to preprocessed rows. By default, through ``components_``."""
        return times_matrix(self.components_, dtype)

    def _inverse(self, dtype: Any) -> BlockMap:
        """The decoder for scores as ``transform`` gives them."""
        return self._decoder(dtype)

    def _stages(self, method: str) -> list[Stage]:
        recipe, width = self.recipe_, self.n_features_in_
        if method == "inverse_transform":
            return [*self._decoding(), *undoing(recipe)]
        prepare = preprocessing(recipe, width)
        if method == "transform":
            return [*prepare, *self._encoding()]
        round_trip = [*self._encoding(), *self._decoding()]
        if method == "reconstruction_error":
            return [*prepare, Formula(method, lambda x: (x - through(round_trip, x)).squares())]
        if method in ("reconstruct", "residuals") and CELL_STEPS.keys() >= set(recipe.steps):
            whole = [*prepare, *round_trip, *undoing(recipe)]
            return whole if method == "reconstruct" else [lambda x: x - through(whole, x)]
        return super()._stages(method)

    def _encoding(self) -> list[Stage]:
        """From preprocessed rows to what ``transform`` gives."""
        raise self._no_formula("its scores")

    def _decoding(self) -> list[Stage]:
        """The way back. It is the product with a matrix, unless a subclass says otherwise."""
        return [Linear.of(self._inverse(np.float64)(np.eye(self.n_components_)))]

    def _transform(self, X: Data) -> Array:
        return self._on_rows(X, self._scores)

    def _on_rows(self, X: Data, work: Callable[[Source], Any]) -> Any:
        return work(self._open_rows(X))

    def _open_rows(self, X: Data) -> Source:
        source = self._in_arithmetic(self._open(X, missing=self._allows_missing))
        # A bounded kernel or a robust fit would swallow an infinity, so it is looked for first.
        require_finite_cells(source)
        return source

    def _in_arithmetic(self, source: Source) -> Source:
        return source.in_float64()

    def _scores(self, source: Source) -> Array:
        encode, shape = self._encoder(source), (self.n_components_,)
        return self._output(source, lambda tile: encode(source.preprocess(tile)), shape)

    def _reconstructor(self, source: Source) -> TileMap:
        encode, decode = self._encoder(source), self._decoder(source.dtype)

        def reconstructed(tile: Tile) -> Array:
            tile, factors = source.run_steps(tile) if source.recipe.steps else (tile, None)
            return source.recipe.undo(decode(encode(source.scaled(tile))), factors)

        return reconstructed

    def _residual_rows(self, source: Source, units: str) -> Any:
        recipe = source.recipe
        reconstructed, preprocessed = self._reconstructor(source), self._residuals(source)

        def residuals(tile: Tile, _: object = None) -> Array:
            if units == "original" and recipe.steps:
                return source.restorable(tile) - reconstructed(tile)
            block = preprocessed(tile)
            if units == "original" and recipe.scales:
                # Scaling gives a constant column no weight, which hides any change in it.
                constant, center = recipe.columns.constant, recipe.columns.center
                block *= recipe.columns.scale
                block[:, constant] += tiles.dense(tile)[:, constant] - center[constant]
            return block

        if not (source.missing or mending_count(recipe.steps)):
            return self._rows_out(source, residuals)
        shape = (source.width,)
        source.require_room(shape, source.precision)
        return source.map(residuals, shape, source.precision, self._tile_size(source))

    def _residuals(self, source: Source) -> TileMap:
        """From a stored tile to its preprocessed residuals."""
        encode, decode = self._encoder(source), self._decoder(source.dtype)

        def residuals(tile: Tile) -> Array:
            block = source.preprocess(tile)
            block -= decode(encode(block))
            return block

        return residuals

    def _squared_errors(self, source: Source) -> TileMap:
        residuals, total = self._residuals(source), np.nansum if source.missing else np.sum
        return lambda tile: total(np.square(residuals(tile)), axis=1)

    def _tile_size(self, source: Source) -> int:
        return tiles.tile_size(self.n_features_in_, 8, tiles.PRODUCT_TILE)

    def _output(self, source: Source, work: TileMap, shape: tuple[int, ...]) -> Any:
        return source.map_to_output(work, shape, source.precision, self._tile_size(source))

    def _rows_out(self, source: Source, work: TileMap) -> Any:
        """A dense result with a column per feature."""
        return self._output(source, work, (self.n_features_in_,))


def times_matrix(matrix: Array, dtype: Any) -> BlockMap:
    matrix = matrix.astype(dtype, copy=False)
    return lambda block: block @ matrix
