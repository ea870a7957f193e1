"""Short formulas in the layer's own values: for the ratio, for the error, or for both sides."""

from itertools import combinations

import numpy as np

from ..flat import Array
from ..observation import Observation
from .features import features_of
from .fitting import Fit, fit_ratio, is_confirmed, roundest
from .lab import Lab
from .table import Table

Terms = dict[str, Array]  # by how each is written. The constant is "".

_MOST_TERMS = 48
_EXACT = 2**-10  # of the error: with more slack, two smooth terms would fit much that they are not
_FITTED_ON = 12  # entries at most, and never more than half


def ratio_is_a_value(table: Table, lab: Lab | None) -> Observation | None:
    """computed / true is another input, a function of one, or its reciprocal."""
    for name, values in _terms(table).items():
        for kind, times in (("times-value", values), ("over-value", 1 / values)):
            if name and (fit := fit_ratio(table, times=times)) and fit.value:
                name = f"({name})" if " / " in name or " * " in name else name
                written = name if fit.value == 1 else f"{fit.value:.6g} * {name}"
                if kind == "over-value" and fit.value != 1:
                    written = f"({1 / fit.value:.6g} * {name})"
                return Observation(kind, formula=written)
    return None


def both_sides_are_formulas(table: Table, lab: Lab | None) -> Observation | None:
    """Backward's value and the true one each have a short formula."""
    terms = _terms(table)
    if ours := _formula(table, table.computed, terms):
        if true := _formula(table, table.true, terms):
            return Observation("two-formulas", ours=ours, true=true)
    return None


def error_is_a_formula(table: Table, lab: Lab | None) -> Observation | None:
    """A term is missing, or one too many."""
    if formula := _formula(table, -table.error, _terms(table)):
        return Observation("lacks-term", formula=formula)
    return None


def error_is_constant(table: Table, lab: Lab | None) -> Observation | None:
    """The same number is missing from every entry."""
    if formula := _formula(table, -table.error, {"": np.ones(len(table))}):
        return Observation("lacks-term", formula=formula)
    return None


def backward_is_a_formula(table: Table, lab: Lab | None) -> Observation | None:
    """Backward's value has a short formula, though the true one has none."""
    if formula := _formula(table, table.computed, _terms(table)):
        return Observation("one-formula", ours=formula)
    return None


def _terms(table: Table) -> Terms:
    """Give the terms that derivatives are usually made of, the plainest first."""
    scene, terms = table.scene, {"": np.ones(len(table))}
    plain: Terms = {}
    for feature in features_of(scene):
        if feature.kind in ("value", "label"):
            name, values = feature.name, feature.on(table)
            if name in plain and not np.array_equal(plain[name], values):  # broadcast another way
                name = (
                    f"{name}[at the output]"
                    if feature.is_output
                    else f"{name}[axis {feature.axis}]"
                )
            plain[name] = values
    x, name = plain[scene.blob.name], scene.blob.name
    terms |= {f"({key})" if " - " in key else key: values for key, values in plain.items()}
    sigmoid = 1 / (1 + np.exp(-x))
    if scene.top and scene.top.name in plain:
        top, y = scene.top.name, plain[scene.top.name]
        terms |= {f"{top}^2": y * y, f"(1 - {top})": 1 - y, f"{top} / {name}": y / x}
        terms |= {f"(1 - {top}^2)": 1 - y * y, f"{top} * (1 - {top})": y * (1 - y)}
    terms |= {f"{name}^2": x * x, f"sign({name})": np.sign(x), f"1 / {name}": 1 / x}
    terms |= {f"exp({name})": np.exp(x), f"sigmoid({name})": sigmoid}
    terms |= {f"sigmoid'({name})": sigmoid * (1 - sigmoid), f"tanh({name})": np.tanh(x)}
    terms[f"{name} * sigmoid'({name})"] = x * sigmoid * (1 - sigmoid)
    terms[f"{name} * normal_pdf({name})"] = x * np.exp(-x * x / 2) / np.sqrt(2 * np.pi)
    terms |= {f"sqrt({name})": np.sqrt(x), f"(1 - {name})": 1 - x}
    for key, values in plain.items():
        if " - " in key:
            terms[f"sign({key})"] = np.sign(values)
        elif " * " not in key and key != name:
            terms |= {f"{key}^2": values**2, f"sqrt({key})": np.sqrt(values)}
            terms |= {f"(1 - {key})": 1 - values, f"sigmoid({key})": 1 / (1 + np.exp(-values))}
    # A term that takes few values, as one for each channel does, would match any other such.
    usable = [
        (key, values)
        for key, values in terms.items()
        if not key or (np.isfinite(values).all() and _varies(key, values))
    ]
    return dict(usable[:_MOST_TERMS])


def _varies(name: str, values: Array) -> bool:
    return len(np.unique(values[:256])) > (1 if name.startswith("sign") else 2)


def _formula(table: Table, target: Array, terms: Terms) -> str | None:
    """Write the target as one term or a sum of two, fitted on some entries and held on the rest."""
    if len(table) < 3 or np.median(table.slack / np.abs(table.error)) > _EXACT:
        return None
    names, basis = list(terms), np.array(list(terms.values()))
    count = min(_FITTED_ON, len(table) // 2)
    used = np.linspace(0, len(table) - 1, count).astype(int)
    for size in range(1, min(2, count, len(names)) + 1):
        sets = np.array(list(combinations(range(len(names)), size)))
        weighted = (basis[:, used] / table.slack[used])[sets].transpose(0, 2, 1)
        inverse = np.linalg.pinv(np.nan_to_num(weighted))
        goal = target[used] / table.slack[used]
        values, bounds = inverse @ goal, np.abs(inverse).sum(axis=2)
        misfit = np.abs(np.einsum("sec,sc->se", weighted, values) - goal).max(axis=1)
        for k in np.flatnonzero(misfit <= np.sqrt(count)):
            chosen = basis[sets[k]]
            allowed = table.slack + bounds[k] @ np.abs(chosen)
            is_known = (bounds[k] < 16 * _EXACT * np.abs(values[k])).all()
            if is_known and is_confirmed(table, target - values[k] @ chosen, allowed, used):
                return _written([names[term] for term in sets[k]], Fit(values[k], bounds[k]))
    return None


def _written(names: list[str], fit: Fit) -> str:
    parts = []
    for name, value, bound in zip(names, *fit, strict=True):
        number = f"{roundest(value - bound, value + bound):.6g}"
        if name and number in ("1", "-1"):
            parts.append(number[:-1] + name)
        else:
            parts.append(f"{number} * {name}" if name else number)
    return " + ".join(parts).replace("+ -", "- ")
