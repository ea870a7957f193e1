"""Auditing a fork: every layer that is its own, each checked as `layerkit check` would.

A line imports only from those below it. docs/audit.md has the rules.

    run                  from a folder to its report
    report               the Report of an audit
    text, html           its two forms, which lay out the same
    sections             the rows in the order that a person wants them, in words
    differences          a changed stock layer beside the built-in one
    inputs_file          reading and writing a fork's test suite
    finding              the layers of a folder, found without running any
    python_layers        the Python classes among them
    pool                 a process for each row
    rows                 plain data

The processes run cli/audit_worker.py, since a row's inputs are a command line.
"""
