"""Optimizers, schedules, callbacks and loggers that serve every task."""
