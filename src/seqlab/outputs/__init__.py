"""Writing files and pictures, so that a failure leaves the earlier version as it was."""
