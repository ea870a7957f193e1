"""What the built-in layers share: options, loops and kernels."""
