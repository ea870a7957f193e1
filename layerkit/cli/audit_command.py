"""What `layerkit audit` does."""

from collections.abc import Mapping
from typing import Any

from ..audits.run import Order, run
from .console import BAD_INPUT, EXIT_STATUS, explain_failure

_INTERRUPTED = 130  # as a shell reports Ctrl-C


def audit_folder(arguments: Mapping[str, Any]) -> int:
    """Print the audit's report, and give the exit status."""
    given = {name: value for name, value in arguments.items() if value is not None}
    as_json = given.pop("json")
    try:
        report, is_interrupted = run(Order(**given))
    except Exception as error:  # uncaught, its status of 1 would look like a fail
        explain_failure(error)
        return BAD_INPUT
    print(report.to_json() if as_json else report)
    return _INTERRUPTED if is_interrupted else EXIT_STATUS[report.verdict]
