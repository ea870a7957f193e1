"""Reading C++ without a compiler: which files there are, and what they declare."""
