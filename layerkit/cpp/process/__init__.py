"""The child process that runs a library, and the layer objects in it."""
