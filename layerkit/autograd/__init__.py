"""The work of `gradcheck`: a torch or JAX call is made a layer, and that is checked.

check       the check of first and of second derivatives
keywords    the keywords of torch's gradcheck and JAX's check_grads
"""
