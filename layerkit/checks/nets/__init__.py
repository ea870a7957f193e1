"""Checking a net: its layers one by one, at their own activations, and how they are joined.

check_net                        the order of it, and `summary` its report
whole_loss                       the joins, by `chain_rule` and by `joint_perturbation`
borrowing, filling, skipping     the caller's net, with the check's inputs and parameters
rig                              running it, the same way every time
"""
