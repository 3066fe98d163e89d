"""Which files a run has read, so that its result is not reused once one of them has changed.

hook.py      sees what the process opens, lists and loads, and whose code asked for it
recorder.py  turns that into a short list of entries, however many files there are
entries.py   says what an entry stands for, and computes its digest
record.py    stores the entries in the run's folder, and compares them later
named.py     adds the paths that settings name, since compiled code opens files unseen
"""
