"""What seqlab-new does. A new project leaves this package out."""
