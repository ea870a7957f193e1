"""Reading gradcheck's reports."""

import layerkit as lk


def report_on(function, args, *more, **options):
    return lk.gradcheck(function, args, *more, raise_exception=False, **options)


def only_finding(report):
    (finding,) = report.findings
    return f"{finding.severity} {finding.code}: {finding.message}"
