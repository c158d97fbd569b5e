"""Finding a steady linear trend over time, which networks could not continue by themselves."""

import re
from collections.abc import Collection, Sequence

import numpy as np
from scipy import sparse, stats
from scipy.sparse.linalg import lsmr

from scarecrow._base.arrays import Doubles, Floats, Rows
from scarecrow.data.repeated_folds import Partition
from scarecrow.table_model.amounts import MAX_SCALED_TIME, Trend
from scarecrow.tabular.dates import seconds_of
from scarecrow.tabular.encoders import Category, Date, Number, soft_clipped
from scarecrow.tabular.names import as_words
from scarecrow.tabular.schema import Columns, Schema

# Both search a name's words, in lower case and joined by spaces.
_TIME = re.compile(r"\b(year|yr|quarter|month|week|day|date|time|timestamp|t|period|step)\b")
_NOT_A_TIME = re.compile(r"\b(birth\w*|born|dob|built|blt|per|of)\b")
# The lengths of a week or a year, in the units that a number may count.
_SEASONS = (4, 7, 12, 24, 52, 365.25)
_MAX_COLUMNS, _MAX_COVARIATES, _MIN_ROWS = 4, 100, 20
_MAX_CELLS = 200_000  # of the sample of rows that the regression takes
_HORIZON = 3  # the trend goes on for this many times the training range, so 9999-12-31 does no harm
_BLOCKS = 12
_SIGNIFICANCE = 1e-4


def find_trend(
    columns: Columns, schema: Schema, x: Floats, y: Doubles, weights: Doubles, folds: Partition
) -> Trend | None:
    """Return the trend along the first column of times on which some target has a steady one."""
    time_columns = _time_columns(columns, schema, folds)
    for name, times in [*time_columns.items()][:_MAX_COLUMNS]:
        encoder = schema.encoders[name]
        number = encoder.moment if isinstance(encoder, Date) else encoder
        assert isinstance(number, Number)
        scaled = (times - number.centre) / number.spread
        rows = _usual_rows(scaled, weights)
        if len(rows) < _MIN_ROWS or len(np.unique(scaled[rows])) < 4:
            continue
        first, last = scaled[rows].min(), scaled[rows].max()
        if len(rows) > (sample := _MAX_CELLS // np.clip(len(columns), 20, _MAX_COVARIATES)):
            rows = np.random.default_rng(0).choice(rows, sample, replace=False)
        periods = encoder.periods if isinstance(encoder, Date) else _SEASONS
        others = _covariates(columns.take(rows), schema, x[rows], scaled[rows], name, time_columns)
        covariates = sparse.hstack([_seasons(times[rows], periods), *others], "csr")
        slopes = _steady_slopes(scaled[rows], covariates, y[rows], weights[rows])
        if any(slopes):
            ends = np.array([first, min(last + _HORIZON * (last - first), MAX_SCALED_TIME)])
            earliest, latest = soft_clipped(ends).tolist()
            position, signs = schema.own_positions[name][-1], y[weights > 0].min(axis=0) >= 0
            unit = Trend(name, position, earliest, latest, 0.0, [1.0], signs.tolist())
            centre = float(np.average(unit.at(x)[:, 0], weights=weights))
            return unit._replace(centre=centre, slopes=slopes)
    return None


def _time_columns(columns: Columns, schema: Schema, folds: Partition) -> dict[str, Doubles]:
    """Return the columns that may tell the time. Dates come first, then the finer ones."""
    found = {}
    for name in schema.encoders:
        values = columns[name]
        words = as_words(name)
        if (kind := schema.kinds[name]) in ("category", "text") or np.isnan(values).all():
            continue
        times = seconds_of(values) if kind == "date" else values
        known = times[~np.isnan(times)]
        if not np.isfinite(known).all():
            continue
        are_years = 1900 <= known.min() <= known.max() <= 2100 and not (known % 1).any()
        is_time = kind == "date" or are_years or _TIME.search(words)
        ordered = all(_is_later(times, *fold) for fold in folds)
        if ordered or (is_time and not _NOT_A_TIME.search(words)):
            found[name] = (kind != "date", not ordered, -len(np.unique(known))), times
    return {name: found[name][1] for name in sorted(found, key=lambda name: found[name][0])}


def _is_later(times: Doubles, training: Rows, held: Rows) -> bool:
    """Return whether a fold validates on later values than it learns from, but for a few."""
    before, after = (each[~np.isnan(each)] for each in (times[training], times[held]))
    if not (len(before) and len(after)) or np.median(after) <= np.median(before):
        return False
    return bool(np.quantile(after, 0.05) >= np.quantile(before, 0.95))


def _usual_rows(times: Doubles, weights: Doubles) -> Rows:
    """Return the rows that have weight and a time, other than a placeholder such as 1900-01-01."""
    rows = np.flatnonzero((abs(times) < MAX_SCALED_TIME) & (weights > 0))
    if not len(rows):
        return rows
    low, high = np.quantile(times[rows], [0.1, 0.9])
    return np.asarray(rows[abs(times[rows] - (low + high) / 2) <= _HORIZON * (high - low)])


def _seasons(times: Doubles, periods: Sequence[float]) -> sparse.csr_array:
    """Return a constant, and the harmonics of each period that the times cover 1.5 times."""
    count = len(np.unique(times))  # with few, the harmonics could fit anything
    covered = [period for period in periods if np.ptp(times) >= 1.5 * period and count >= 24]
    angles = [
        2 * np.pi * harmonic * (times % period) / period
        for period in covered
        for harmonic in (
            (1, 2, 3) if count >= 24 * len(covered) and np.ptp(times) > 1.9 * period else (1,)
        )
    ]
    harmonics = [wave(each) for each in angles for wave in (np.cos, np.sin)]
    # Seasons often grow with the trend.
    growing = [
        (times - times.mean()) / np.ptp(times) * wave(2 * np.pi * (times % period) / period)
        for period in covered
        for wave in (np.cos, np.sin)
        if np.ptp(times) >= 2.5 * period
    ]
    return sparse.csr_array(np.column_stack([np.ones(len(times)), *harmonics, *growing]))


def _covariates(
    columns: Columns,
    schema: Schema,
    x: Floats,
    times: Doubles,
    along: str,
    time_columns: Collection[str],
) -> list[sparse.csr_array]:
    """Return regressors for the other columns, but for those that only tell the time again."""
    blocks, centred, rows = [], times - times.mean(), np.arange(len(times))
    others = [name for name in schema.encoders if name != along and schema.positions[name]]
    for name in others[: min(_MAX_COVARIATES, len(times) // 10)]:
        if isinstance(encoder := schema.encoders[name], Category):
            levels = np.unique(encoder.indices(columns[name]), return_inverse=True)[1]
            explained = (np.bincount(levels, centred) ** 2 / np.bincount(levels)).sum()
            block, limit = sparse.csr_array((np.ones(len(rows)), (rows, levels))), 0.9
        else:
            parts = x[:, schema.positions[name]].astype(np.float64)
            value = parts[:, -1] - parts[:, -1].mean()
            explained = (value * centred).sum() ** 2 / ((value**2).sum() or 1)
            block = sparse.csr_array(np.c_[parts, parts[:, 0] ** 2, parts[:, 0] ** 3])
            limit = 0.5 if name in time_columns else 0.98
        if explained < limit * (centred**2).sum():
            blocks.append(block)
    return blocks


def _steady_slopes(
    times: Doubles, covariates: sparse.csr_array, y: Doubles, weights: Doubles
) -> list[float]:
    """Return each target's least-squares slope given the covariates, or zero if it is unsteady."""
    roots = np.sqrt(weights / weights.mean())
    design = covariates.multiply(roots[:, None]).tocsr()
    design = design.multiply(1 / np.sqrt(1 + design.power(2).sum(axis=0))).tocsr()

    # Bends in the trend must not pass for seasons, so steadiness is judged by a fit that has both.
    position = 2 * (times - times.min()) / np.ptp(times) - 1
    shapes = np.c_[position, position**2, position**3, np.maximum(position - 0.75, 0)]
    bends = np.linalg.qr(roots[:, None] * (shapes - np.average(shapes, 0, weights)))[0]
    bent = sparse.hstack([design, sparse.csr_array(bends)], "csr")

    def unexplained(values: Doubles, fitted: sparse.csr_array = design) -> Doubles:
        target = roots * (values - np.average(values, weights=weights))
        return np.asarray(target - design @ lsmr(fitted, target, maxiter=100)[0][: design.shape[1]])

    # By the Frisch-Waugh-Lovell theorem, this gives the slope of the whole regression.
    own_time, slopes = unexplained(times), []
    size = (own_time**2).sum() or np.inf
    for target in y.T:
        rest = unexplained(target)
        slope = float((rest * own_time).sum() / size)
        noise = rest - slope * own_time
        deviation = np.sqrt((noise**2).sum() / max(len(y) - design.shape[1], len(y) / 4))
        matters = abs(slope) * min(np.sqrt(size) / 5, 2 * np.ptp(times)) > deviation
        steady = matters and _is_steady(times, unexplained(target, bent) / roots / slope, roots**2)
        slopes.append(slope if steady else 0.0)
    return slopes


def _is_steady(times: Doubles, values: Doubles, weights: Doubles) -> bool:
    """Return whether values with an overall slope of 1 rise throughout, up to the latest ones."""
    ranks = np.unique(times, return_inverse=True)[1]
    count = min(_BLOCKS, ranks.max() + 1)
    blocks = ranks * count // (ranks.max() + 1)
    sizes = np.bincount(blocks, weights)
    when, means = (np.bincount(blocks, weights * each) / sizes for each in (times, values))
    local = np.diff(means) / np.diff(when)

    # A random walk or a level shift also has an overall slope. A trend either has a drift that
    # passes a t-test on the blocks' increments, or passes the F-test for lack of fit.
    t = stats.t.isf(_SIGNIFICANCE, count - 2)
    drifts = local.mean() * np.sqrt(len(local)) > t * local.std(ddof=1)
    errors = values - times - np.average(values - times, weights=weights)
    block_errors = np.bincount(blocks, weights * errors) / sizes
    between = (sizes * block_errors**2).sum() / (count - 2)
    within = (weights * (errors - block_errors[blocks]) ** 2).sum() / (len(times) - count)
    fits = between <= within * stats.f.isf(0.01, count - 2, len(times) - count)

    # The latest third must keep half of the slope, and no later part may clearly fail to.
    latest = max(count // 3, 2)
    goes_on = np.polyfit(when[-latest:] - when[-1], means[-latest:], 1)[0] > 0.5
    noise = np.median(abs(np.diff(local)))  # about their deviation, even if they curve
    stalls = any(
        local[-last:].mean() < min(0.5, 1 - 3 * noise / np.sqrt(last)) for last in range(1, latest)
    )
    return bool((drifts or fits) and goes_on and not stalls)
