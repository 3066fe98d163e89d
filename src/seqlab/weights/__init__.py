"""The checkpoint format, the trust check, and matching one model's weights to another's."""
