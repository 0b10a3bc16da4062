"""``eigenlens cloud``."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

import eigenlens as el
from eigenlens.cli.flags import Share
from eigenlens.cli.output import JsonFlag, protect_inputs, show
from eigenlens.core.errors import InputError
from eigenlens.report.content import Report
from eigenlens.report.outputs import write_files

cloud = App(name="cloud", help="Planes, objects, boxes, normals and alignment of 3D point clouds.")

File = Annotated[
    Path, Parameter(help="A PLY, PCD, LAS, LAZ, E57, OBJ, STL, text, .bin or .npy file.")
]
Vector = tuple[float, float, float]


@Parameter(name="*")
@dataclass(frozen=True)
class Files:
    """How clouds are read, and where a result goes.

    Parameters
    ----------
    fields
        The values of each point in a .bin file: their number, or names such as x,y,z,intensity.
    page
        Write an HTML page with a 3D view to this file.
    encoding
        How to store a PLY or PCD file. The default is binary.
    """

    fields: str | None = None
    page: Annotated[Path | None, Parameter(alias="--report")] = None
    encoding: Literal["binary", "ascii", "binary_compressed"] | None = None
    json: JsonFlag = False

    def read(self, *inputs: Path, outputs: Sequence[Path | None]) -> list["el.cloud.Cloud"]:
        """The clouds. What could not be written is refused first."""
        from eigenlens.io.clouds.files import check_writable, read

        # The reports give these doubts as findings. `main` restores the filters.
        warnings.simplefilter("ignore", el.cloud.GeometryWarning)
        paths = [path for path in (*outputs, self.page) if path is not None]
        protect_inputs(paths, *inputs)
        if len({path.resolve() for path in paths}) < len(paths):
            raise InputError("two outputs have the same name; give each its own")
        for path in filter(None, outputs):
            if path.suffix.lower() == ".html":
                raise InputError(f"{path} would hold points; for a page, use --page {path}")
            check_writable(path, self.encoding)
        bare = [path for path in inputs if path.suffix.lower() == ".bin"] or inputs
        return [read(path, fields=self.fields if path in bare else None) for path in inputs]

    def publish(
        self, report: Report, clouds: Mapping[Path | None, Callable[[], "el.cloud.Cloud"]]
    ) -> None:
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


_DEFAULTS = Files()


@cloud.command
def plane(
    file: File,
    /,
    *,
    robust: bool = False,
    threshold: float | None = None,
    out: Path | None = None,
    inliers: Path | None = None,
    outliers: Path | None = None,
    files: Files = _DEFAULTS,
) -> None:
    """Fit a plane.

    Parameters
    ----------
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
    from eigenlens.commands.cloud import plane_report

    if outliers and not robust:
        raise InputError("a plain fit uses every point, so it has no --outliers; add --robust")
    (points,) = files.read(file, outputs=[out, inliers, outliers])
    fit = el.cloud.fit_plane(points, robust, threshold=threshold)
    clouds = {
        out: lambda: points.with_fields(plane_distance=fit.distances(points), inlier=fit.inliers),
        inliers: lambda: points.select(fit.inliers),
        outliers: lambda: points.select(points.valid & ~fit.inliers),
    }
    files.publish(plane_report(file.name, points, fit), clouds)


@cloud.command
def planes(
    file: File,
    /,
    *,
    threshold: float | None = None,
    min_share: Share = 0.01,
    out: Path | None = None,
    files: Files = _DEFAULTS,
) -> None:
    """Find every real plane, such as the ground and the walls.

    Parameters
    ----------
    threshold
        The inlier distance. By default, three times each plane's noise.
    min_share
        The smallest share of the points that a plane may hold.
    out
        Write every point to this cloud file, with its plane's number (or 0) in the field plane.
    """
    from eigenlens.commands.cloud import label_parts, planes_report

    (points,) = files.read(file, outputs=[out])
    found = el.cloud.planes(points, threshold=threshold, min_share=min_share)
    labels = label_parts(len(points), [plane.inliers for plane in found], 1)
    report = planes_report(file.name, points, found, labels)
    files.publish(report, {out: lambda: points.with_fields(plane=labels)})


@cloud.command
def objects(
    file: File,
    /,
    *,
    up: Vector | None = None,
    threshold: float | None = None,
    gap: float | None = None,
    min_points: int = 30,
    out: Path | None = None,
    files: Files = _DEFAULTS,
) -> None:
    """Remove the table or ground, and put each object on it in an upright box.

    Parameters
    ----------
    up
        Roughly which way the supporting plane faces: X Y Z.
    threshold
        The plane's inlier distance. By default, three times its noise.
    gap
        Parts closer than about this are one object. By default it follows the points' spacing, and
        things that touch in a depth image are parted.
    min_points
        The fewest points of an object.
    out
        Write every point to this cloud file, with the field object: its object's number, 0 on the
        plane, and -1 elsewhere.
    """
    from eigenlens.cloud.segmentation import segment
    from eigenlens.commands.cloud import label_parts, objects_report

    (points,) = files.read(file, outputs=[out])
    scene = segment(points, up, threshold, gap, min_points)
    labels = label_parts(
        len(points), [scene.support.inliers, *(x.indices for x in scene.objects)], 0
    )
    report = objects_report(file.name, points, scene, labels)
    files.publish(report, {out: lambda: points.with_fields(object=labels)})


@cloud.command
def downsample(
    file: File, /, *, voxel: float, out: Path | None = None, files: Files = _DEFAULTS
) -> None:
    """Replace the points in each cube of a grid by their mean.

    Parameters
    ----------
    voxel
        The side of a cube.
    out
        Write the thinned cloud to this file.
    """
    from eigenlens.commands.cloud import thinning_report

    (points,) = files.read(file, outputs=[out])
    thinned = el.cloud.downsample(points, voxel)
    files.publish(thinning_report(file.name, points, thinned, voxel), {out: lambda: thinned})


@cloud.command
def box(
    file: File,
    /,
    *,
    method: Literal["pca", "minimal"] | None = None,
    up: Vector | None = None,
    out: Path | None = None,
    files: Files = _DEFAULTS,
) -> None:
    """Enclose a cloud in an oriented box.

    Parameters
    ----------
    method
        Lay the box along the principal axes, or search for the least volume. The default is pca,
        and with --up, minimal.
    up
        Keep the box upright along this direction: X Y Z.
    out
        Write the eight corners to this cloud file.
    """
    from eigenlens.commands.cloud import box_report

    (points,) = files.read(file, outputs=[out])
    enclosure = el.cloud.oriented_box(points, method, up=up)
    corners = el.cloud.Cloud(enclosure.corners, las_header=points.las_header)
    files.publish(box_report(file.name, points, enclosure), {out: lambda: corners})


@cloud.command
def normals(
    file: File,
    /,
    *,
    k: Annotated[int | None, Parameter(name=["--neighbours", "-k"])] = None,
    radius: float | None = None,
    viewpoint: Vector | None = None,
    direction: Vector | None = None,
    consistent: bool = False,
    features: bool = False,
    out: Path | None = None,
    files: Files = _DEFAULTS,
) -> None:
    """Estimate surface normals. They face the file's sensor if it gives one, else up.

    Parameters
    ----------
    k
        Use this many nearest points, the point among them. 20, unless --radius is given.
    radius
        Use the points within this distance: all of them, or with -k the nearest.
    viewpoint
        Turn the normals towards this position: X Y Z.
    direction
        Turn the normals along this direction: X Y Z.
    consistent
        Make neighbouring normals agree, and face the file's sensor, or else outward or up.
    features
        Also write the eigenvalues, linearity, planarity, sphericity, curvature and verticality.
    out
        Write the points with their normals to this cloud file.
    """
    from eigenlens.cloud.normals import DEFAULT_K
    from eigenlens.commands.cloud import normals_report

    (points,) = files.read(file, outputs=[out])
    k = DEFAULT_K if k is None and radius is None else k
    estimate = el.cloud.estimate_normals(
        points, k, radius, viewpoint, direction=direction, consistent=consistent
    )
    report = normals_report(file.name, points, estimate, k, radius)
    files.publish(report, {out: lambda: points.with_fields(**estimate.as_fields(features))})


@cloud.command
def align(
    source: Path,
    target: Path,
    /,
    *,
    initial: Path | None = None,
    tolerance: float | None = None,
    out: Path | None = None,
    files: Files = _DEFAULTS,
) -> None:
    """Find the rotation and shift that bring one cloud onto another.

    Parameters
    ----------
    source
        The cloud to move.
    target
        The cloud that stays, in the same units.
    initial
        Refine this pose: a 4 x 4 matrix as text or .npy, or what --json printed before.
    tolerance
        The distance within which a point lies on the target. By default it follows their spacing.
    out
        Write the moved source to this cloud file.
    """
    from eigenlens.commands.cloud import alignment_report
    from eigenlens.io.clouds.crs import with_crs_of
    from eigenlens.io.clouds.raw import read_pose

    protect_inputs([out, files.page], initial)
    pose = read_pose(initial) if initial else None
    moving, fixed = files.read(source, target, outputs=[out])
    alignment = el.cloud.align(moving, fixed, pose, tolerance=tolerance)
    report = alignment_report([source.name, target.name], moving, fixed, alignment)
    files.publish(report, {out: lambda: with_crs_of(alignment.apply(moving), fixed)})
