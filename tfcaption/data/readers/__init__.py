"""A reader for each annotation format. Each adds its records to an `Annotations`."""
