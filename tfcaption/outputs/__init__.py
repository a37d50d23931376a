"""Writing captions to files: tables, sidecars and figures. Nothing here needs TensorFlow."""
