"""Old files as they are: Python 2, names that libraries have removed, and a private importer."""
