"""What seqlab-new does."""
