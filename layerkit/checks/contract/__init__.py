"""Experiments on Caffe's contract: the rules for buffers and calls that no Jacobian shows.

Each probe makes a few passes, and holds them against the `Baseline`: one forward, and one backward
of a random top diff. None takes a difference. In the order in which they run:

    no_backward  Is there a backward? If not, it runs those probes below that speak of forward.
    first_pass   makes the baseline. Do the passes leave their inputs alone?
    history      Does a call depend on earlier ones?
    top_diff     Is backward linear in the top diff?
    buffers      Are bottom diffs overwritten, and parameter diffs added to?
    shapes       Does all that still hold after the bottoms change size?
    in_place     Does it hold with a top that is its own bottom?
    flags        Is each gradient as right when others are not asked for?
    variants     Does it hold in the other ways in which a framework makes the same call?
"""
