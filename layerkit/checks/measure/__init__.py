"""Measuring a function y = f(x): its noise, its numerical derivatives and its backward.

Nothing here gives a verdict, or knows a Layer or a Blob. A blob is one array of x or y, a top is
one of y, and a top diff is a cotangent v. With J the Jacobian and u a direction among the inputs,
J u is a JVP and backward(v) should be the VJP v J. In reading order:

    noise           each output's rounding error, on which every error bound rests
    quantisation    small jumps that are too far apart for that measurement to meet
    step_search     one-sided derivatives as intervals, by Richardson extrapolation
    differences     the above for one function, with steps that suit each of its inputs
    jacobian        every entry of J
    stencil         J u from six calls
    dot_product     <backward(v), u> against <v, J u>
    backward_noise  how far rounding may leave a gradient off
    gradients       backward, with the rounding of a narrow format set aside
"""
