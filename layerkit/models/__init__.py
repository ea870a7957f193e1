"""Proving a port. For a whole model, the two sides' values are paired by what they are.

compare                 the entry point, for layers too
model, table, words     the order of a model's comparison, and its report
locate, causes          the first layer that differs, and why
forward, backward       the net's tops and gradients, looked for among the port's values
torch_port, net_port    the port's side
values                  plain data
"""
