"""The checks. A line imports only from those below it; docs/architecture.md has the glossary.

check, compare, gradient_checker    the entry points
nets/                               a net, as its layers and as a whole
devices, examination, summary       the order of a check
explain/                            fault -> cause -> sentence
contract/                           Caffe's rules for buffers and calls
judge/                              where backward disagrees with forward
measure/                            noise, slopes and gradients of a Function
run/                                a layer as a Function
report/                             the Report, and its forms
case, flat, observation, precision, slopes, streams     plain data
"""
