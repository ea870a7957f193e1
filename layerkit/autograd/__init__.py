"""The work of `gradcheck`: a torch or JAX call is made a layer, and that is checked.

check       the row of checks that one call asks for
derivative  the check of one derivative, in reverse or forward mode
reports     the joint report, and the exceptions
keywords    the keywords of torch's gradcheck and JAX's check_grads
"""
