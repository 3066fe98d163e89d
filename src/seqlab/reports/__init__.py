"""From finished runs to tables: groups, their differences, and their mistakes."""
