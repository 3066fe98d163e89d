import re
from copy import deepcopy
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F

from seqlab.errors import InputError
from seqlab.nn import linear
from seqlab.nn.linear import Int8Linear, Linear
from seqlab.nn.precision import DTYPES, for_inference
from seqlab.search.beam import beam_search
from seqlab.search.options import SearchOptions
from tests.helpers import random_texts, tokens_of
from tests.tiny_t5 import KINDS, our_copy, their_t5

CPU = torch.device("cpu")
OPERATORS = sorted({name for names in linear.PRIVATE_OPERATORS.values() for name in names})


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("use", linear.PRIVATE_OPERATORS)
def test_pytorch_still_has_the_private_operators(use):
    assert linear.has_operators(use), "The results stay right without them, but are slower."


def test_the_table_lists_each_private_operator_that_is_called():
    source = "".join(x.read_text() for x in Path(linear.__file__).parents[1].rglob("*.py"))
    assert sorted(set(re.findall(r"torch\.ops\.(\w+\.\w+)", source))) == OPERATORS


@pytest.mark.parametrize("missing", OPERATORS)
@pytest.mark.parametrize("precision", ["32-true", "bf16-true", "int8"])
def test_a_public_operator_takes_the_place_of_a_missing_one(monkeypatch, missing, precision):
    class Without:
        def __getattr__(self, name):
            if name == operator:
                raise AttributeError(name)
            return getattr(whole, name)

    def product():
        model = torch.nn.Sequential(deepcopy(layer))
        for_inference(model, CPU, precision)
        with torch.inference_mode():
            return model(x)

    layer, x = Linear(70, 45), torch.randn(7, 70).to(DTYPES.get(precision, torch.float32))
    expected, (library, operator) = product(), missing.split(".")
    whole = getattr(torch.ops, library)
    monkeypatch.setattr(torch.ops, library, Without())
    monkeypatch.setattr(linear, "HAS_ONEDNN", linear.has_operators("product"))
    torch.testing.assert_close(product(), expected, atol=1e-4, rtol=0.02)


@pytest.mark.parametrize("rows", [1, 7, 300])
@pytest.mark.parametrize(
    ("precision", "dtype", "tolerance"),
    [
        ("32-true", torch.float32, 1e-5),
        ("bf16-true", torch.bfloat16, 0.01),
        ("int8", torch.float32, 0.02),
    ],
)
def test_a_stand_in_computes_the_same_product(precision, dtype, tolerance, rows):
    model, x = torch.nn.Sequential(Linear(70, 45)), torch.randn(rows, 70)
    expected = F.linear(x, model[0].weight)
    for_inference(model, CPU, precision)
    with torch.inference_mode():
        found = model(x.to(dtype))
    assert found.dtype == dtype
    assert (found - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_int8_does_not_overflow_on_the_largest_values(sign):
    found = Int8Linear(torch.full((4, 64), sign))(torch.ones(2, 64))
    torch.testing.assert_close(found, torch.full((2, 4), 64 * sign))


def test_an_output_layer_with_uneven_columns_is_rounded_finely():
    spread = torch.logspace(-1, 1, 16)
    weight, x = torch.randn(400, 16) * spread + 5, torch.randn(9, 16) / spread
    plain, ours = ((f(weight)(x) - x @ weight.T).norm() for f in (Int8Linear, linear.int8_linear))
    assert ours < plain / 10


def test_int8_rows_do_not_affect_each_other():
    layer, x = Int8Linear(torch.randn(9, 33)), torch.randn(3, 33)
    x[0], x[1] = x[0] * 1e5, 0
    assert torch.equal(layer(x)[2:], layer(x[2:]))
    assert layer(x)[1].abs().max() < 1e-12


@pytest.mark.parametrize("kind", KINDS)
def test_packing_leaves_the_search_exact(kind):
    (model, _), texts = our_copy(their_t5(kind)), random_texts([13, 1, 6], 24)
    options = SearchOptions(num_beams=3, min_length=8, max_length=20, no_repeat_ngram_size=2)
    expected = tokens_of(beam_search(model, *texts, options))
    for_inference(model, CPU, "32-true")
    assert not any(isinstance(module, Linear) for module in model.modules())
    assert tokens_of(beam_search(model, *texts, options)) == expected


def test_int8_is_refused_where_it_would_do_nothing():
    with pytest.raises(InputError, match="int8 needs the layers"):
        for_inference(torch.nn.LSTM(3, 3), CPU, "int8")
    with pytest.raises(InputError, match="a CPU with oneDNN"):
        for_inference(our_copy(their_t5())[0], torch.device("meta"), "int8")
