"""`allow`: errors that the user knows of, and wants as warnings."""

from collections.abc import Collection, Iterable, Sequence

from ..support.wording import suggestion
from .observation import Observation, has_error
from .sentences.findings import FINDINGS

# To allow one of these would be to pass a wrong gradient, or a wrong port.
_WRONG_VALUES = {
    *("wrong-gradient", "wrong-scale", "missing-gradient", "misplaced-gradient", "non-finite"),
    *("ignores-top-diff", "nonlinear-in-top-diff"),
    *("forward-mismatch", "backward-mismatch", "device-mismatch"),
}
# Native code, the adapters and sweeps word these themselves.
_OTHER_CODES = {
    *("data-race", "out-of-bounds", "uninitialized-read"),
    *("assumes-contiguous", "unreached-code"),
}
_KNOWN = sorted({code for _, code in FINDINGS} | _OTHER_CODES)
_ALLOWED = Observation("allowed")


def checked_codes(allow: str | Iterable[str]) -> list[str]:
    """Give the codes in `allow` as a list, or refuse one that is unknown or cannot be allowed."""
    if not isinstance(allow, Iterable):
        raise TypeError(f'allow must be a list of codes, such as ["data-race"], not {allow!r}')
    codes = [allow] if isinstance(allow, str) else list(allow)
    for code in codes:
        if code not in _KNOWN:
            hint = suggestion(str(code), _KNOWN)
            raise ValueError(f"allow names {code!r}, which is no finding's code.{hint}")
        if code in _WRONG_VALUES:
            raise ValueError(
                f"{code} cannot be allowed, since it says that values are wrong. Leave the blob "
                "out with skip, or give an rtol if it is approximate on purpose"
            )
    return codes


def allowing(codes: Collection[str], observations: Iterable[Observation]) -> list[Observation]:
    """Make the errors of these codes warnings, which say that they were allowed."""
    return [
        seen.graded("warning", seen.code).followed_by(_ALLOWED)
        if seen.is_error and seen.code in codes
        else seen
        for seen in observations
    ]


def doubts_if_cut_short(observations: Sequence[Observation]) -> list[Observation]:
    """Keep a check that ended before it judged the values from passing on allowed errors."""
    is_allowed = any(_ALLOWED in seen.after for seen in observations)
    return [Observation("not-judged")] if is_allowed and not has_error(observations) else []
