"""A labeled 2-D scatter plot of words and their neighbors."""

import io
import warnings
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from w2vcli.data.vector_set import Matrix, VectorSet, normalize_rows
from w2vcli.errors import SettingError, escape_unprintable, warn
from w2vcli.vectors.querying import Query, run_queries
from w2vcli.vectors.search import NO_ROW, Rows

MAX_LABELS = 500

_DEFAULT_WORD_COUNT = 60
_MAX_LABEL_CHARS = 40
_COLORS = ["#0b5cad", "#c4500a", "#1a7f37", "#9a2f9e", "#b3202c", "#0a7c86", "#7a5c00", "#555555"]
_DIRECTIONS = [(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)]
# Render words literally, never as TeX, and make the output reproducible.
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "w2v",
}


class _Point(NamedTuple):
    label: bytes
    vector: Matrix
    group: int  # the index of the query that selected it
    is_query: bool = False


def _choose_points(
    vectors: VectorSet, queries: Mapping[bytes, Query], k: int, within: Rows | None, predict: bool
) -> list[_Point]:
    """Return the queries, then their neighbors. A sum or an OOV word gets its own point."""
    points: dict[bytes, _Point] = {}
    for group, (text, query) in enumerate(queries.items()):
        label = vectors.words[query.rows[0]] if len(query.words) == len(query.rows) == 1 else text
        vector = query.compute_vector(predict=False)
        points.setdefault(label, _Point(label, vector, group, is_query=True))
    if queries:
        neighbors = run_queries(vectors, list(queries.values()), k, within, predict)
        groups = [rows[rows != NO_ROW].tolist() for rows in neighbors.rows]
    else:
        frequent = (range(len(vectors.words)) if within is None else within)[:_DEFAULT_WORD_COUNT]
        groups = [[row for row in frequent if vectors.words[row] != b"</s>"] or list(frequent)]
    for group, rows in enumerate(groups):
        for row in rows:
            label = vectors.words[row]
            points.setdefault(label, _Point(label, vectors.matrix[row], group))
    return list(points.values())


def _project_to_2d(matrix: Matrix) -> Matrix:
    """Return [row_count, 2]: the first two principal components of the normalized rows."""
    centered = normalize_rows(matrix) - normalize_rows(matrix).mean(axis=0)
    u, sigma, _ = np.linalg.svd(centered, full_matrices=False)
    return np.pad(u * sigma, [(0, 0), (0, 1)])[:, :2].astype(np.float32)


def _draw_labels(axes: Axes, points: Matrix, labels: Sequence[tuple[str, str, bool]]) -> None:
    """Draw each (text, color, is_bold) at the nearest free position, with a leader line if far."""
    pixels, frame = axes.transData.transform(points), axes.get_window_extent()
    occupied = [Bbox.from_bounds(x - 4, y - 4, 8, 8) for x, y in pixels]
    to_data = axes.transData.inverted().transform
    for point, pixel, (text, color, is_bold) in zip(points, pixels, labels, strict=True):
        style = {"size": 12, "weight": "bold"} if is_bold else {"size": 10}
        label = axes.text(0, 0, text, style, color=color, ha="center", va="center")
        half_size = np.array(label.get_window_extent().size) / 2 + 1
        for distance, direction in product(range(5, 200, 10), _DIRECTIONS):
            center = pixel + np.array(direction) * (half_size + distance)
            box = Bbox(np.array([center - half_size, center + half_size]))
            fits = frame.contains(box.x0, box.y0) and frame.contains(box.x1, box.y1)
            if fits and not box.count_overlaps(occupied):
                break
        occupied.append(box)
        label.set_position(tuple(to_data(center)))
        if distance > 5:
            ends = np.array([point, to_data(center - np.array(direction) * half_size)])
            axes.plot(*ends.T, color=color, linewidth=0.5, alpha=0.5, scalex=False, scaley=False)


def render_plot(
    vectors: VectorSet,
    queries: Mapping[bytes, Query],
    k: int,
    file_type: str,
    *,
    within: Rows | None = None,
    predict: bool = False,
) -> bytes:
    """Return an SVG or PNG. `queries` is keyed by text; if empty, plot the most frequent words."""
    if len(queries) * (1 + k) > MAX_LABELS:
        raise SettingError(f"a plot has at most {MAX_LABELS} words; use fewer queries, or lower -k")
    selected = _choose_points(vectors, queries, k, within, predict)
    points = _project_to_2d(np.array([point.vector for point in selected]))
    colors = [_COLORS[point.group % len(_COLORS)] for point in selected]
    texts = [escape_unprintable(p.label.decode(errors="backslashreplace")) for p in selected]
    texts = [t if len(t) <= _MAX_LABEL_CHARS else t[:_MAX_LABEL_CHARS] + "..." for t in texts]
    is_query = [point.is_query for point in selected]

    image, scale = io.BytesIO(), max(1, len(selected) / 70) ** 0.5
    with rc_context(_STYLE), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure = Figure((11 * scale, 8 * scale), dpi=100)
        FigureCanvasAgg(figure)
        axes = figure.add_axes((0.01, 0.01, 0.98, 0.98))
        axes.set_axis_off()
        axes.scatter(points[:, 0], points[:, 1], s=np.where(is_query, 50, 14), c=colors)
        axes.margins(0.1)
        axes.autoscale_view()
        _draw_labels(axes, points, list(zip(texts, colors, is_query, strict=True)))
        metadata = {"Date": None} if file_type == "svg" else None
        figure.savefig(image, format=file_type, metadata=metadata, dpi=150)
    if file_type == "png" and any("missing from" in str(warning.message) for warning in caught):
        warn("the font lacks some of the glyphs; write .svg, which uses the viewer's fonts")
    return image.getvalue()
