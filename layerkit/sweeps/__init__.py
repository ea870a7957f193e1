"""Many checks of one layer: property-based testing, where the property is that a check passes.

A case is one choice on each axis of a `Space`: a size for each letter, a value for each option, a
setting of the input values, and a seed. `plan` chooses few cases that cover much. Each failure is
shrunk, and its neighbours are tried, to learn what it depends on. Failures that the same
conditions explain are reported as one bug. All of it is a function of the seed.

A line imports only from those below it.

run                     a sweep from start to end
summary                 the report, and its words
bugs                    from failed cases to distinct bugs
shrink                  a failure's smallest case, and experiments around it
conditions              what a failure depends on
plan, line_coverage/    which cases to run, and which lines they ran
trials                  running one case
making, edges           the layer for a choice of options; what fails a right layer too
space                   all the cases that there could be
bottoms, values         a case's arrays
"""
