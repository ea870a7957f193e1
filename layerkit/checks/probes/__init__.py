"""Experiments on Caffe's contract: the rules for buffers and calls that no Jacobian shows."""
