"""Any model of transformers for extractive question answering."""

import torch
import transformers
from torch import Tensor

from seqlab.models.hf import HfClassifier, encoder_inputs


class HfSpans(HfClassifier):
    auto = transformers.AutoModelForQuestionAnswering
    finds_spans = True

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """For each token, the logits that the answer starts and ends there: (texts, longest, 2)."""
        output = self.inner(**encoder_inputs(self.inner, ids, lengths, self.separator_id))
        return torch.stack([output.start_logits, output.end_logits], dim=-1)
