"""The encoder and decoder base classes, and teacher forcing."""
