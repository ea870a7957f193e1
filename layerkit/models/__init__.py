"""Proving that a port computes what a net does, or naming the first layer at which it does not.

A port seldom keeps the net's names or its layers: it fuses some and splits others. So the two
sides are paired by value. Every array that the port computes is recorded, and each of the net's
tops is looked for among them. A top with no match is only a suspect. It is a difference if no
later top on the way to an output has a match either, or if a known mistake reproduces the port's
value. Once the outputs agree, one random VJP is compared.

A line imports only from those below it.

model                     the kind of port, and the report
comparison                inputs of several sizes, and then the gradients
table, trial              each layer's line; the tops on one set of inputs
findings, words           what was found, as facts; their sentences
locate, locate_gradient   the first layer that differs, or the span that holds it
causes                    which well-known mistake the port makes there
backward                  the gradients, and their tolerances
forward                   the tops and parameters, their tolerances, and their matches
copying, pairing          `copy_weights`: a Module's tensors; which layer each belongs to
torch_port, onnx_port, function_port, net_port     the kinds of `Port`
side                      a net made ready to run
pool                      looking for an array among many
values                    what a port recorded, and when two arrays agree
"""
