"""Many checks of one layer. A line imports only from those below it.

sweep                   the entry point
summary                 the report, and its words
bugs                    from failed cases to distinct bugs
shrink, conditions      a failure's smallest case, and what it depends on
plan, reach/            which cases to run, and which lines they ran
trials                  running one case
making, edges           the layer for a choice of options; what fails a right one too
space                   all the cases that there could be
bottoms, values         a case's arrays
"""
