"""Deciding where backward disagrees with the numerical derivatives. It returns data, never text.

The way in is `values.check_values`, which takes an `entries.Judge` and gives an `outcome.Outcome`.
The notation is that of measure/. In reading order:

    outcome, faults  what is found
    entries, ties    the rule for one entry of J. Both modes end here.
    exhaustive       every entry
    sketch           one dot-product test, and the bound that it puts on every entry
    projected        sketches alone, with `bound`, `groups`, `kinks`, `bisect` and `narrow_format`
    blob_factor      a small factor on a whole blob, which no one entry shows
    swamped          huge outputs, whose entries the bound leaves out
    values           the choice among these, and a second look at a quantised forward

`caffe_rule` and `against_reference` stand apart: they serve GradientChecker and compare.
"""
