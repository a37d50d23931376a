"""Assignment of images to the train, val and test splits."""
