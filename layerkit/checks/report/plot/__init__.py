"""A report as a picture. Only this package imports matplotlib."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("a plot needs matplotlib: pip install 'layerkit[plot]'") from error
