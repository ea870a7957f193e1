"""From wrong values to their cause: where they lie, and what is wrong with them.

table        the entries that an explanation rests on
lab          experiments on the function: sampled rows and columns, and other inputs
features     what is known of an element: its indices, its value, its label
places       where: one or two tests of features that part the wrong entries from the right
place_words  how a place is said
hypotheses   what: the list, with `fitting`, `formulas`, `coupling`, `misplacement` and `factors`
account      both answers for one blob
causes       the findings, with their codes. `rearrangements` tests for misplaced values.
"""
