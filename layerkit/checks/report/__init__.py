"""What a check found, and its forms: text, JSON, HTML and a plot."""
