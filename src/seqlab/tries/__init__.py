"""seqlab-try without its command: the rule that judges an edit, the ledger, and stored sources."""
