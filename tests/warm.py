"""The fork server of processes.py imports this."""

from tests.speed import warm_up

warm_up()
