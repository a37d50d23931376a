"""The HTTP server behind `tfcaption serve`. It needs the `serve` extra."""
