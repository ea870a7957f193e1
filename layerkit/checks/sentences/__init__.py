"""The words for each kind of observation: `FINDINGS`, and `PHRASES` for all that is no finding.

A sentence is a format string with three kinds of slot:

    {blobs}             a fact of the observation. {blob} is the first of its blobs.
    {clear-it-first}    another phrase, as a rule a piece of advice in Python
    {the top diff}      a noun, which has a space in it and stands for itself

A layer's `Vocabulary` may give its own words for any phrase or noun. So one sentence serves Python,
C++, torch and JAX, and no finished message is ever patched.
"""
