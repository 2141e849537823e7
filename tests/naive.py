"""Slow, obvious versions of each formula, as oracles for the tests."""

import itertools
from calendar import monthrange
from fractions import Fraction
from math import factorial, floor, gamma, log, pi, prod, sqrt

import numpy as np
from scipy import interpolate, optimize, stats

from steadfit.audit import Ball, Segment, found_range

# Zhao and Wan


def _slope_limited_program(values, weights, steps):
    """Zhao and Wan (4) as min cost @ z with A @ z <= b. z holds the nodes, then one absolute error per value."""
    shape, k = values.shape[:-1], values.shape[-1]
    number = np.arange(np.prod(shape)).reshape(shape)
    unit, rows, limits = np.eye(number.size + values.size), [], []
    for node, sign in itertools.product(np.ndindex(shape), (1, -1)):
        for j in range(k):
            rows.append(sign * unit[number[node]] - unit[number.size + k * number[node] + j])
            limits.append(sign * values[node][j])
        for axis, at in enumerate(node):
            if at + 1 < shape[axis]:
                after = (*node[:axis], at + 1, *node[axis + 1 :])
                rows.append(sign * (unit[number[node]] - unit[number[after]]))
                limits.append(steps[axis][at])
    return np.r_[np.zeros(number.size), weights.ravel()], np.array(rows), np.array(limits)


def slope_limited_cost(values, weights, steps):
    """The least cost of (4), by linear programming. `values` and `weights` are (*shape, k)."""
    return optimize.linprog(*_slope_limited_program(values, weights, steps), bounds=(None, None)).fun


def slope_limited_midpoint(values, weights, steps):
    """Among the solutions of (4), the mean of those with the least and the greatest sum."""
    cost, A, b = _slope_limited_program(values, weights, steps)
    A, b = np.vstack([A, cost]), np.r_[b, slope_limited_cost(values, weights, steps) + 1e-10]
    is_node = np.arange(len(cost)) < values[..., 0].size
    least, greatest = (optimize.linprog(sign * is_node, A, b, bounds=(None, None)).x[is_node] for sign in (1, -1))
    return ((least + greatest) / 2).reshape(values.shape[:-1])


def huber_weights(X, x, bandwidth, kernel):
    """The kernel weights around x. An empty window reaches one bandwidth past the nearest row."""

    def weights(u):
        return {"rectangular": np.ones(len(u)), "tent": 2 - u, "epanechnikov": 1 - u**2}[kernel] * (u <= 1 + 1e-13)

    u = np.linalg.norm((X - x) / bandwidth, axis=1)
    return weights(u) if weights(u).max() > 1e-12 else weights(u / (u.min() * (1 + 1e-9) + 1))


def huber_location(y, w, threshold):
    """The midpoint of the minimisers of (5), each end by bisection on the derivative."""
    if threshold == np.inf:
        return np.average(y, weights=w)
    ends = []
    for tie in (1e-13, -1e-13):
        low, high = y.min(), y.max()
        for _ in range(80):
            s = (low + high) / 2
            terms = w * np.clip(y - s, -threshold, threshold)
            low, high = (s, high) if terms.sum() > tie * np.abs(terms).sum() else (low, s)
        ends.append(s)
    return np.mean(ends)


def huber_predictions(X, y, queries, bandwidth, threshold, kernel="tent", bound=np.inf):
    values = [huber_location(y, huber_weights(X, x, bandwidth, kernel), threshold) for x in queries]
    return np.clip(values, -bound, bound)


def range_over_subsets(predict, y, budget, far):
    """The extremes of predict(labels), over every way of setting `budget` labels to -far, or to far."""
    found = [predict(y)]
    for rows, label in itertools.product(itertools.combinations(range(len(y)), budget), (-far, far)):
        found.append(predict(np.where(np.isin(np.arange(len(y)), rows), label, y)))
    return np.min(found, axis=0), np.max(found, axis=0)


# Peng and Yang: one query at a time, on the unit cube


def multi_indices(inputs, degree):
    return np.array(
        sorted((s for s in itertools.product(range(degree + 1), repeat=inputs) if sum(s) <= degree), key=sum)
    )


def taylor_basis(u, degree):
    """U(u) = u^s / s! for each row of u."""
    return np.column_stack([(u**s).prod(axis=1) / prod(map(factorial, s)) for s in multi_indices(u.shape[1], degree)])


def unit_mass_kernel(u, kernel):
    inputs, distance = u.shape[1], np.linalg.norm(u, axis=1)
    ball = pi ** (inputs / 2) / gamma(inputs / 2 + 1)
    inside = {
        "rectangular": 1 / ball,
        "epanechnikov": (inputs + 2) / (2 * ball) * (1 - distance**2),
        "tent": (inputs + 1) / ((inputs + 2) * ball) * (2 - distance),
    }[kernel]
    return np.where(distance <= 1, inside, 0)


def window_system(X, y, centre, bandwidth, degree, kernel):
    """B and a of (3.5) and (3.6)."""
    u = (X - centre) / bandwidth
    design = taylor_basis(u, degree)
    weight = unit_mass_kernel(u, kernel) / (len(X) * np.prod(bandwidth * np.ones(X.shape[1])))
    return design.T @ (weight[:, None] * design), design.T @ (weight * y)


def switched_ridge(matrix, ridge):
    """(3.8)."""
    return matrix + ridge * np.eye(len(matrix)) * (np.linalg.eigvalsh(matrix)[0] < ridge)


def window_coefficients(X, y, centre, bandwidth, degree, kernel, ridge="auto"):
    """(3.9). An empty window has a = 0, and so gives 0."""
    ridge = 1 / (len(X) * np.prod(bandwidth * np.ones(X.shape[1]))) if ridge == "auto" else ridge
    B, a = window_system(X, y, centre, bandwidth, degree, kernel)
    return np.linalg.solve(switched_ridge(B, ridge), a) if ridge else np.linalg.pinv(B, rcond=1e-12) @ a


def local_polynomial(X, y, queries, *, bandwidth, degree, kernel, ridge="auto"):
    return np.array([window_coefficients(X, y, x, bandwidth, degree, kernel, ridge)[0] for x in queries])


def nearest_centre(x, cells):
    """(3.10), in exact arithmetic. `min` keeps the first of equals, which is the one nearest to 0."""
    centres = [Fraction(2 * k + 1, 2 * cells) for k in range(cells)]
    return np.array([float(min(centres, key=lambda c, v=value: abs(c - Fraction(v)))) for value in x])


def _cell_value(X, y, x, centre, bandwidth, degree, kernel, ridge):
    coefficients = window_coefficients(X, y, centre, bandwidth, degree, kernel, ridge)
    return taylor_basis((x - centre)[None] / bandwidth, degree)[0] @ coefficients


def piecewise_polynomial(X, y, queries, *, cells, bandwidth, degree, kernel, ridge="auto"):
    """(3.11)."""
    return np.array([_cell_value(X, y, x, nearest_centre(x, cells), bandwidth, degree, kernel, ridge) for x in queries])


def lepski_ladder(n, inputs, max_smoothness):
    """(3.17) and (3.18)."""
    J = 2 * floor(log(n) * log(log(n)))
    top = min(J, floor(log(n) * log(max_smoothness)))
    return [n ** (-1 / (2 * (1 + 1 / log(n)) ** j + inputs)) for j in range(-J, top + 1)]


def lepski_bandwidth(X, y, centre, ladder, degree, kernel, threshold):
    """(3.21)."""
    n, inputs = X.shape
    orders = multi_indices(inputs, degree).sum(axis=1)
    systems = {h: window_system(X, y, centre, h, degree, kernel) for h in ladder}

    def agrees(narrow, wide, coefficients):
        B, a = systems[narrow]
        D = np.diag(switched_ridge(np.diag(np.diag(B)), 1 / (n * narrow**inputs)))
        left = np.abs((a - B @ ((narrow / wide) ** orders * coefficients)) / np.sqrt(D)).max()
        return left <= threshold * sqrt(log(n) / (n * narrow**inputs))

    for wide in reversed(ladder):
        coefficients = window_coefficients(X, y, centre, wide, degree, kernel)
        if all(agrees(narrow, wide, coefficients) for narrow in ladder if narrow <= wide):
            return wide
    return ladder[0]


def adaptive_polynomial(X, y, queries, *, cells, max_smoothness, degree, kernel, threshold):
    """(3.22): the values, and the bandwidths."""
    ladder, found = lepski_ladder(*X.shape, max_smoothness), []
    for x in queries:
        centre = nearest_centre(x, cells)
        h = lepski_bandwidth(X, y, centre, ladder, degree, kernel, threshold)
        found.append((_cell_value(X, y, x, centre, h, degree, kernel, "auto"), h))
    return np.array(found).T


# Attacks and risks


def threat_points(threat, x, count):
    """A dense sample of the threat set around one row: a grid with `count` steps per axis, and the boundary."""
    radius = np.broadcast_to(threat.radius, len(x))
    line = np.linspace(-1, 1, count)
    if isinstance(threat, Segment):
        unit = np.divide(threat.direction, np.linalg.norm(threat.direction))
        points = x + np.linspace(-1, 1, count**2)[:, None] * (radius * unit)
    else:
        steps = np.stack(np.meshgrid(*[line] * len(x)), axis=-1).reshape(-1, len(x))
        norms = np.linalg.norm(steps, threat.p, axis=1)
        points = x + radius * np.vstack([steps[norms <= 1], (steps[norms > 0] / norms[norms > 0, None]).clip(-1, 1)])
    low, high = threat.domain or (-np.inf, np.inf)
    nearest = points.clip(np.minimum(low, x), np.maximum(high, x))  # a ball holds these too: they sample its cut faces
    return np.vstack([x, nearest[(nearest == points).all(axis=1)] if isinstance(threat, Segment) else nearest])


def densely_sampled_range(model, X, threat):
    return sampled_range(model.predict, X, threat, 20_001 if X.shape[1] == 1 and isinstance(threat, Ball) else 201)


def sampled_range(function, X, threat, count):
    values = [function(threat_points(threat, x, count)) for x in X]
    return np.array([np.nanmin(v) for v in values]), np.array([np.nanmax(v) for v in values])


def searched_range(model, X, threat):
    """The most extreme predictions among the search's and those at random points."""
    sampled = model.predict(threat.sample(np.repeat(X, 200, axis=0), 0)).reshape(len(X), -1)
    values = np.column_stack([sampled, *found_range(model, X, threat)])
    return np.nanmin(values, axis=1), np.nanmax(values, axis=1)


def transport_by_linear_program(gains, costs):
    rows, columns = gains.shape
    one_each = np.kron(np.eye(rows), np.ones(columns))
    return -optimize.linprog(-gains.ravel() / rows, [costs.ravel() / rows], [1], one_each, np.ones(rows)).fun


# The default fit


def spline_design(edges, jumps, x):
    """SciPy's cubic B-splines, with four knots at each end and at each jump."""
    knots = np.sort(np.concatenate([edges, np.repeat([edges[0], edges[-1], *jumps], 3)]))
    return interpolate.BSpline.design_matrix(x, knots, 3).toarray()


def band_of(matrix, width):
    size = len(matrix)
    return np.array([[matrix[i, i + k] if i + k < size else 0.0 for k in range(width)] for i in range(size)])


def blurred(values, keep):
    size = len(values)
    return np.array([sum(values[j] * np.prod(keep[min(i, j) : max(i, j)]) for j in range(size)) for i in range(size)])


def term_value(term, x):
    cell, places = 0, []
    for column, edges in zip(term.inputs, term.edges, strict=True):
        value = min(max(x[column], edges[0]), edges[-1])
        c = next(c for c in range(len(edges) - 1) if value <= edges[c + 1])
        cell = cell * (len(edges) - 1) + c
        places.append((value - edges[c]) / (edges[c + 1] - edges[c]))
    return sum(
        coef * np.prod(np.power(places, powers)) for coef, powers in zip(term.coef[cell], term.powers, strict=True)
    )


def responsibilities(y, fitted, scale, shares, honest, junk, sheets):
    """Bayes' rule for one row. `honest` is a density of scores, `junk` one of residuals, and each sheet is normal."""
    densities = [honest((y - fitted) / scale) / scale, junk(y - fitted)]
    for offset, gain, shift, width, relative in sheets:
        densities.append(stats.norm.pdf(y, offset + gain * fitted + shift * scale, width + relative * scale))
    return shares * densities / (shares @ densities)


def shrinkage_penalty(shape, ordered, weights):
    """A ridge, plus the squared differences along each ordered axis, for coefficients in C order."""
    unit = np.eye(prod(shape))
    steps = [np.diff(unit.reshape(*shape, -1), axis=axis).reshape(-1, len(unit)) for axis in ordered]
    return [weight * rows.T @ rows for weight, rows in zip(weights, [unit, *steps], strict=True)]


# Certificates for an accurate fit


def window_weights(distance, size):
    """As fractions. Rows that tie for the last places share them."""
    nearer = [sum(other < own for other in distance) for own in distance]
    tied = [sum(other == own for other in distance) for own in distance]
    return [
        min(max(Fraction(int(size - before), int(count)), 0), 1) for before, count in zip(nearer, tied, strict=True)
    ]


def weighted_rank(values, weights, rank):
    return min(v for v in values if sum(w for u, w in zip(values, weights, strict=True) if u <= v) >= rank)


def corridor(X, y, at, rate, plan, sloped):
    distance, (least, most) = (np.abs(X - at) * rate).sum(axis=1), (-np.inf, np.inf)
    for size, depth in plan:
        weights = np.array(window_weights(distance, size))
        slack = distance * sloped
        low, high = weighted_rank(y - slack, weights, depth), -weighted_rank(-y - slack, weights, depth)
        if not sloped:
            side = min(weights[sign * (x - a) >= 0].sum() for x, a in zip(X.T, at, strict=True) for sign in (1, -1))
            widening = 1 / (3 ** (2 / len(at)) - 1) + 0.8 * float(max(1 - Fraction(4 * side, size), 0))
            low, high = low - widening * (high - low), high + widening * (high - low)
        least, most = np.clip([least, most], low, high)
    return least, most


def huber_spline(design, y, weight, penalty, threshold):
    """Reweighted least squares on dense matrices."""
    kept = weight
    for _ in range(2000):
        coef = np.linalg.solve(design.T @ (kept[:, None] * design) + penalty, design.T @ (kept * y))
        kept = weight * threshold / np.maximum(np.abs(y - design @ coef), threshold)
    return coef


def ruler_places(x, low, high, by_rank):
    """The distinct values with the ends of the range, and the place of each on [0, 1]."""
    levels = np.array(sorted({low, high, *x}))
    return levels, by_rank * np.linspace(0, 1, len(levels)) + (1 - by_rank) * (levels - low) / (high - low)


def snapped_edges(levels, edges, widest):
    """Each inner edge goes to the middle of the gap between levels that holds it, if that gap is narrow."""
    moved = {levels[0], levels[-1]}
    for edge in edges[1:-1]:
        below, above = max(v for v in levels if v < edge), min(v for v in levels if v >= edge)
        moved.add(below + (above - below) / 2 if above - below <= widest else edge)
    return sorted(moved)


def weighted_quantiles(values, weights, shares):
    """Each value stands at the middle of its own weight, with straight lines between."""
    pairs = sorted((value, weight) for value, weight in zip(values, weights, strict=True) if weight > 0)
    below = [sum(weight for _, weight in pairs[:k]) + pairs[k][1] / 2 for k in range(len(pairs))]
    return np.interp(shares * sum(weights), below, [value for value, _ in pairs])


def pattern_score(keys, residual, weight):
    """The normal score of the sums of weighted residuals over rows with the same key, and their mean at each row."""
    groups = [np.array([key == own for key in keys]) for own in set(keys)]
    chi_square = sum((weight @ (residual * g)) ** 2 / ((weight * residual) ** 2 @ g + 1e-300) for g in groups)
    freedom = max(sum(weight @ g > 0 for g in groups) - 1, 1)
    score = ((chi_square / freedom) ** (1 / 3) - 1 + 2 / (9 * freedom)) / np.sqrt(2 / (9 * freedom))
    return score, sum(g * (weight @ (residual * g)) / (weight @ g + 1e-300) for g in groups)


def nearest_others(U, count):
    return np.argsort(((U[:, None] - U) ** 2).sum(axis=2), axis=1)[:, 1 : count + 1]


def extreme_sums(influence, limits, budget):
    """(2, directions): the most that the rows can add downwards and upwards, with the `budget` largest gains."""
    low, high, lower, higher = limits.T[:, :, None]
    honest = [np.maximum(sign * influence * low, sign * influence * high).sum(axis=0) for sign in (-1, 1)]
    gains = [np.maximum(sign * influence * lower, sign * influence * higher) for sign in (-1, 1)]
    return np.array(honest) + np.sort(gains, axis=1)[:, -budget:].sum(axis=1)


def window_sums(counts, shape, radius):
    places = np.array(list(np.ndindex(shape)))
    return (np.abs(places[:, None] - places).max(axis=2) <= radius) @ counts


def links(X, y, near, floor):
    """Each row's step, that of its calmer neighbours, its slope, whom it touches as bits, and its most alike row."""
    (rows, count), inputs = near.shape, X.shape[1]
    rise, run = y[near] - y[:, None], X[near] - X[:, None]
    ordered = np.sort(np.abs(rise))
    step = np.maximum(2.5 * ordered[:, 2] if count > 8 else 1.5 * ordered[:, 1], floor)
    for _ in range(2):
        linked = np.abs(rise) <= 3 * np.minimum(step[near], step[:, None])
        total, number = (a + (a[near] * linked).sum(axis=1) for a in ((np.abs(rise) * linked).sum(1), linked.sum(1)))
        step = np.where(number, np.maximum(1.1 * total / np.maximum(number, 1), floor), step)
    least, slope = np.minimum(step[near], step[:, None]), np.zeros((rows, inputs))
    for i, linked in enumerate(np.abs(rise) <= 3 * least):
        left = rise[i, linked]
        for turn in range(2 * inputs - 1):
            along = run[i, linked, turn % inputs]
            slope[i, turn % inputs] += (change := along @ left / (along @ along + 1e-300))
            left = left - change * along
        most = 0.03 * (linked.sum() - inputs) / inputs * (rise[i, linked] ** 2).sum()
        slope[i] *= linked.sum() >= 2 + inputs and left @ left <= most
    along = np.einsum("ika,ia->ik", run, slope)
    for reach in (3, 1.8):
        rise = y[near] - y[:, None] - along
        linked = np.abs(rise) <= reach * least
        y = y + (rise * linked).sum(axis=1) / (linked.sum(axis=1) + 1)
    rise = y[near] - y[:, None]
    apart = np.abs(rise - np.clip(rise, np.minimum(2 * along, 0), np.maximum(2 * along, 0))) / least
    own = np.arange(rows)
    earlier = np.where((near < own[:, None]) & (step[:, None] < 3 * step[near]), apart, np.inf)
    alike = np.where(earlier.min(axis=1) < 0.3, near[own, (earlier + 1e-9 * np.arange(count)).argmin(axis=1)], own)
    return step, np.sort(step[near])[:, count // 3], slope.T, (apart <= 1.25) @ 2 ** np.arange(count), alike


def merged(near, touch, alike, joined):
    segment, touches = np.arange(len(near)), touch[:, None] >> np.arange(near.shape[1]) & 1
    for i, j in enumerate(alike):
        segment[i] = segment[j] if i // 64 == j // 64 else i
    while True:
        size, parent = np.bincount(segment), {}
        for own in set(segment):
            beside, touching = segment[near[segment == own]], touches[segment == own]
            larger = [other for other in set(beside.flat) if (size[other], -other) > (size[own], -own)]
            share = {other: touching[beside == other].sum() / ((beside == other).sum() + 1) for other in larger}
            if share and max(share.values()) > joined:
                parent[own] = max(share, key=share.get)
        if not parent:
            return segment
        while set(segment) & set(parent):
            segment = np.array([parent.get(own, own) for own in segment])


def local_scales(node, squares, weight, widths):
    """The noise's factor at each node, and then its gain over an even noise."""
    counts, sums, fourths, sizes = (np.bincount(node, weight * squares**power) for power in (0, 1, 2, 0.5))
    dispersion = (max(3, (fourths * (counts / sums) ** 2).sum() / counts.sum()) - 1) / 2
    even = sizes**2 / counts
    sums = np.minimum(sums, 1.3 * np.sort(sums / even)[len(sums) // 2] * even)
    apart, fits, losses = np.abs(np.arange(len(sums))[:, None] - np.arange(len(sums))), [], []
    for width in widths[::-1]:
        fade = np.exp(-0.5 * (apart / width) ** 2) * (apart > 0)
        total, count = fade @ sums + 0.1 * (fits[0] if fits else sums.sum() / counts.sum()), fade @ counts + 0.1
        losses.insert(0, (counts * np.log(total / count) + sums * count / total) / dispersion)
        fits.insert(0, (total + sums) / (count + counts))
    odds = 0.4 * np.arange(len(widths))[:, None] - 0.5 * np.array(losses) @ (np.exp(-apart / 5) + 0.03)
    odds = np.exp(odds - odds.max(axis=0))
    odds /= odds.sum(axis=0)
    own = sums / (counts + 6 * np.sqrt(dispersion * counts) + 4 * dispersion)
    variance = np.maximum(np.exp((odds * np.log(fits)).sum(axis=0)), own)
    return np.append(np.sqrt(variance), losses[-1].sum() - (odds * losses).sum())


def shares(cell, weight, belongs, shape, radii):
    counts = np.column_stack([np.bincount(cell, weight * part, np.prod(shape)) for part in (*belongs, 1)])
    found = counts[:, :-1].sum(axis=0) + 0.3
    found = found / found.sum()
    for radius in radii:
        sums = window_sums(counts[:, :-1], shape, radius)
        rows = sums.sum(axis=1, keepdims=True) + 1e-9
        surprise = (sums - found * rows) ** 2 / (found * (1 - found) * rows + 0.2)
        found = found + (sums / rows - found) * surprise**2 / (surprise**2 + 81)
    found = np.maximum(found, [1e-4, 0.002, 1e-4])
    found /= found.sum(axis=1, keepdims=True)
    around = window_sums(counts, shape, 1)
    usual = 0.9 * np.sort(around[:, 1] / around[:, -1])[len(around) // 2]
    more = np.clip(usual * around[:, -1] / (around[:, :-1].sum(axis=1) + 0.5) - found[:, 1], 0, 0.9999 * found[:, 0])
    return found + np.outer(more, [-1, 1, 0])


def sheet(y, fitted, scale, weight, flat):
    """Its offset, gain, shift, fixed width and relative width."""
    if flat:
        level = np.average(y, weights=weight)
        return level, 0, 0, np.sqrt(np.average((y - level) ** 2, weights=weight)), 0
    design, precision = np.column_stack([np.ones(len(y)), fitted, scale]), weight / scale**2
    ridge = np.diag([0, 1e-3, 1e-3]) * precision.sum() * np.average(scale, weights=weight) ** 2
    coef = np.linalg.solve(design.T * precision @ design + ridge, design.T @ (precision * (y - fitted))) + np.eye(3)[1]
    return *coef, 0, np.sqrt(np.average(((y - design @ coef) / scale) ** 2, weights=weight))


def two_lines_turn(y, fitted, noise, rest, band, lines, factors):
    """One step of expectation and one of maximisation. A line is its offset, gain, share, width and kind of offset."""
    lines, design = lines.copy(), np.column_stack([noise if lines[0, 4] else np.ones(len(y)), fitted])
    spread = noise * factors[band] * lines[:, 3:4]
    parts = lines[:, 2:3] * np.exp(-0.5 * ((y - lines[:, :2] @ design.T) / spread) ** 2) / np.sqrt(2 * np.pi) / spread
    parts /= parts.sum(axis=0) + rest
    for line, part in zip(lines, parts / (noise * factors[band]) ** 2, strict=True):
        line[:2] = np.linalg.solve(design.T * part @ design + np.diag([0, 1]), design.T @ (part * y) + [0, line[1]])
    squares = [np.bincount(band, own) for own in parts * ((y - lines[:, :2] @ design.T) / noise) ** 2]
    pooled = squares[0] + squares[1] / lines[1, 3] ** 2 + 2 * factors**2
    factors = np.sqrt(pooled / (np.bincount(band, parts.sum(axis=0)) + 2))
    lines[:, 2] = (parts.sum(axis=1) + 0.1) / len(y)
    lines[1, 3] = min(np.sqrt(((squares[1] / factors**2).sum() + 0.1) / (parts[1].sum() + 0.1)), 2)
    return lines, factors


def stiffness_step(logs, bending, freedom, mass, widths):
    """The next log stiffness of each spline of a curve whose third derivative is penalised."""
    freedom, density = freedom * (freedom.sum() - 3) / freedom.sum(), mass / widths
    lengths = (density / np.exp(logs)) ** (1 / 6) * widths
    keep, bent = np.exp(-(lengths[1:] + lengths[:-1]) / 8), np.pad(np.convolve(bending, [0.5, 0.5]), 1)
    used, bent, weighted = (blurred(blurred(values, keep), keep) for values in (freedom, bent, freedom * logs))
    logs = weighted / used + 1.4 * np.clip(np.log(used / bent), -3, 3)
    stiffest = np.minimum(np.maximum(density, mass.sum()) * (25 * widths) ** 6, mass.sum())
    return np.minimum(np.maximum(logs, np.log(density * (0.08 * widths) ** 6)), np.log(stiffest))


def in_runs(x, r):
    alike = [abs(r[i + 1] - r[i]) < 0.6 * max(abs(r[i]), abs(r[i + 1])) and x[i + 1] > x[i] for i in range(len(r) - 1)]
    return sorted({i + k for i in range(len(alike) - 1) if alike[i] and alike[i + 1] for k in range(3)})


def level_covariance(level):
    """Of a log's level at its rows: each is a share of the one before, plus an independent step."""
    rows, walks = len(level.gap), level.memory == np.inf
    loadings = np.zeros((rows, rows))
    for i in range(rows):
        fade = 0.0 if i == 0 else 1.0 if walks else np.exp(-level.gap[i] / level.memory)
        step = level.rate * level.gap[i] if walks else level.rate * level.memory / 2 * (1 - fade**2)
        loadings[i] = fade * loadings[i - 1]
        loadings[i, i] = np.sqrt(1e8 if walks and i == 0 else step * level.volatility[i] ** 2 + level.cliffs[i])
    return loadings @ loadings.T


def gaussian_posterior(covariance, precision, y):
    seen = precision > 0
    gain = np.linalg.solve(covariance[seen][:, seen] + np.diag(1 / precision[seen]), covariance[seen]).T
    return gain @ y[seen], np.diag(covariance - gain @ covariance[seen])


def best_disjoint(episodes):
    choices = (
        sorted(itertools.compress(episodes, chosen)) for chosen in itertools.product((0, 1), repeat=len(episodes))
    )
    apart = (choice for choice in choices if all(a.stop <= b.start for a, b in itertools.pairwise(choice)))
    return max(apart, key=lambda choice: sum(episode.gain for episode in choice))


def day_of_even_month(moment):
    """From 0 to 29. The last three days count back from the end."""
    left = monthrange(moment.year, moment.month)[1] - moment.day
    return 29 - left if left < 3 else moment.day - 1


def least_squares(designs, weights, targets):
    """The coefficients that minimise a sum of weighted squares, and the inverse of its normal matrix."""
    design, weight, target = np.vstack(designs), np.concatenate(weights), np.concatenate(targets)
    inverse = np.linalg.inv(design.T @ (weight[:, None] * design))
    return inverse @ design.T @ (weight * target), inverse
