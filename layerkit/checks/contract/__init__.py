"""Experiments on Caffe's contract: the rules for buffers and calls that no Jacobian shows.

In the order in which they run: history, top_diff, buffers, shapes, in_place, variants.
"""
