"""From a source file to a shared library, through the cache."""
