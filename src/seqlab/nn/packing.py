"""Move between a padded grid (B, S, ...) and its N real rows (N, ...)."""

from torch import Tensor

from seqlab.nn.host import true_places


class Packing:
    def __init__(self, mask: Tensor, keep_padding: bool = False) -> None:
        self.shape = mask.shape
        # A meta tensor has no values to tell padding by, so all of its rows count.
        self.rows = None if keep_padding or mask.is_meta else true_places(mask)
        if self.rows is not None and len(self.rows) == mask.numel():  # then nothing has to move
            self.rows = None

    def pack(self, grid: Tensor) -> Tensor:
        flat = grid.flatten(0, 1)
        return flat if self.rows is None else flat.index_select(0, self.rows)

    def pad(self, packed: Tensor) -> Tensor:
        """From the rows (N, ...) to the grid (B, S, ...), with zeros on the padding."""
        if self.rows is not None:
            zeros = packed.new_zeros(self.shape[0] * self.shape[1], *packed.shape[1:])
            packed = zeros.index_copy_(0, self.rows, packed)
        return packed.unflatten(0, self.shape)
