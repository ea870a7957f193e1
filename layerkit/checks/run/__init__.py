"""Running a layer the same way each time, and handing it back as it was."""
