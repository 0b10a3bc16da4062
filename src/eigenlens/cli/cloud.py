"""``eigenlens cloud``."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Parameter

from eigenlens.cli.output import JsonFlag, protect_inputs, show
from eigenlens.core.errors import InputError
from eigenlens.report.content import Report
from eigenlens.report.outputs import write_files

if TYPE_CHECKING:
    from eigenlens.cloud import Cloud

cloud = App(name="cloud", help="Planes, boxes, normals and alignment of 3D point clouds.")

Vector = tuple[float, float, float]


@Parameter(name="*")
@dataclass(frozen=True)
class Output:
    """Where a result goes.

    Parameters
    ----------
    page
        Write an HTML page with a 3D view to this file.
    encoding
        How to store a PLY or PCD file. The default is binary.
    """

    page: Annotated[Path | None, Parameter(alias="--report")] = None
    encoding: Literal["binary", "ascii", "binary_compressed"] | None = None
    json: JsonFlag = False

    def check(self, clouds: list[Path | None], *inputs: Path) -> None:
        """Refuse, before any work, what could not be written."""
        from eigenlens.io.clouds.files import check_writable

        paths = [path for path in (*clouds, self.page) if path is not None]
        protect_inputs(paths, *inputs)
        if len({path.resolve() for path in paths}) < len(paths):
            raise InputError("two outputs have the same name; give each its own")
        for path in filter(None, clouds):
            if path.suffix.lower() == ".html":
                raise InputError(f"{path} would hold points; for a page, use --page {path}")
            check_writable(path, self.encoding)

    def publish(self, report: Report, clouds: Mapping[Path | None, Callable[[], "Cloud"]]) -> None:
        """Write the wanted files, all or none, and show the report."""
        from eigenlens.io.clouds.files import left_out, write

        notes = list(report.notes)

        def write_cloud(path: Path, temporary: Path) -> None:
            write(temporary, result := clouds[path](), encoding=self.encoding)
            notes.extend(left_out(path, result))

        def write_view(temporary: Path) -> None:
            from eigenlens.report.page import write_page

            write_page(report, temporary)

        writers: dict[Path | None, Any] = {
            path: partial(write_cloud, path) for path in filter(None, clouds)
        }
        write_files({**writers, self.page: write_view})
        show(replace(report, notes=notes), self.json, filter(None, (*clouds, self.page)))


_TERMINAL = Output()


@cloud.command
def plane(
    file: Path,
    /,
    *,
    robust: bool = False,
    threshold: float | None = None,
    out: Path | None = None,
    inliers: Path | None = None,
    outliers: Path | None = None,
    output: Output = _TERMINAL,
) -> None:
    """Fit a plane.

    Parameters
    ----------
    file
        A PLY, PCD, LAS, LAZ, XYZ, CSV, KITTI .bin or .npy file.
    robust
        Find the dominant plane among clutter, and fit only its points.
    threshold
        The inlier distance of a robust fit. By default, three times the plane's noise.
    out
        Write every point to this cloud file, with the fields plane_distance and inlier.
    inliers
        Write the points on the plane to this cloud file.
    outliers
        Write the other finite points to this cloud file.
    """
    from eigenlens.cloud import fit_plane, read
    from eigenlens.commands.cloud import plane_report

    if outliers and not robust:
        raise InputError("a plain fit uses every point, so it has no --outliers; add --robust")
    output.check([out, inliers, outliers], file)
    points = read(file)
    fit = fit_plane(points, robust, threshold=threshold)
    clouds = {
        out: lambda: points.with_fields(plane_distance=fit.distances(points), inlier=fit.inliers),
        inliers: lambda: points.select(fit.inliers),
        outliers: lambda: points.select(points.valid & ~fit.inliers),
    }
    output.publish(plane_report(file.name, points, fit), clouds)


@cloud.command
def box(
    file: Path,
    /,
    *,
    method: Literal["pca", "minimal"] = "pca",
    out: Path | None = None,
    output: Output = _TERMINAL,
) -> None:
    """Enclose a cloud in an oriented box.

    Parameters
    ----------
    file
        A PLY, PCD, LAS, LAZ, XYZ, CSV, KITTI .bin or .npy file.
    method
        Lay the box along the principal axes, or search for the least volume.
    out
        Write the eight corners to this cloud file.
    """
    from eigenlens.cloud import Cloud, oriented_box, read
    from eigenlens.commands.cloud import box_report

    output.check([out], file)
    points = read(file)
    enclosure = oriented_box(points, method)
    corners = Cloud(enclosure.corners, las_header=points.las_header)
    output.publish(box_report(file.name, points, enclosure), {out: lambda: corners})


@cloud.command
def normals(
    file: Path,
    /,
    *,
    k: Annotated[int | None, Parameter(name=["--neighbours", "-k"])] = None,
    radius: float | None = None,
    viewpoint: Vector | None = None,
    direction: Vector | None = None,
    consistent: bool = False,
    features: bool = False,
    out: Path | None = None,
    output: Output = _TERMINAL,
) -> None:
    """Estimate surface normals. They face the file's sensor if it gives one, else up.

    Parameters
    ----------
    file
        A PLY, PCD, LAS, LAZ, XYZ, CSV, KITTI .bin or .npy file.
    k
        Use this many nearest points, the point among them. 20, unless --radius is given.
    radius
        Use the points within this distance: all of them, or with -k the nearest.
    viewpoint
        Turn the normals towards this position: X Y Z.
    direction
        Turn the normals along this direction: X Y Z.
    consistent
        Make neighbouring normals agree, and point out of a closed surface.
    features
        Also write the eigenvalues, linearity, planarity, sphericity, curvature and verticality.
    out
        Write the points with their normals to this cloud file.
    """
    from eigenlens.cloud import estimate_normals, read
    from eigenlens.cloud.normals import DEFAULT_K
    from eigenlens.commands.cloud import normals_report

    output.check([out], file)
    points, k = read(file), DEFAULT_K if k is None and radius is None else k
    estimate = estimate_normals(
        points, k, radius, viewpoint, direction=direction, consistent=consistent
    )
    report = normals_report(file.name, points, estimate, k, radius)
    output.publish(report, {out: lambda: points.with_fields(**estimate.as_fields(features))})


@cloud.command
def align(
    source: Path,
    target: Path,
    /,
    *,
    tolerance: float | None = None,
    out: Path | None = None,
    output: Output = _TERMINAL,
) -> None:
    """Find the rotation and shift that bring one cloud onto another.

    Parameters
    ----------
    source
        The cloud to move.
    target
        The cloud that stays, in the same units.
    tolerance
        The distance within which a point lies on the target. By default it follows their spacing.
    out
        Write the moved source to this cloud file.
    """
    import eigenlens.cloud as library
    from eigenlens.commands.cloud import alignment_report
    from eigenlens.io.clouds.las import with_crs_of

    output.check([out], source, target)
    moving, fixed = library.read(source), library.read(target)
    alignment = library.align(moving, fixed, tolerance=tolerance)
    report = alignment_report([source.name, target.name], moving, fixed, alignment)
    output.publish(report, {out: lambda: with_crs_of(alignment.apply(moving), fixed)})
