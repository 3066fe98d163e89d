"""The checkpoint format, trust, and carrying weights from one model to another."""
