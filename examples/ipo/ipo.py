"""IPO (Azar et al., 2023): regress the gap of the log-ratios onto 1 / (2 beta)."""

from seqlab.tasks.preference import Preference


class Ipo(Preference):
    def pair_losses(self, gaps, batch):
        return (gaps - 1 / (2 * self.beta)) ** 2
