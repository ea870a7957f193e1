"""From a fault to its cause, and from causes and doubts to sentences."""
