from hypothesis import strategies as st

from seqlab.search.options import SearchOptions


@st.composite
def search_options(draw, max_beams=5):
    num_beams, max_length = draw(st.integers(1, max_beams)), draw(st.integers(2, 14))
    return SearchOptions(
        num_beams=num_beams,
        min_length=draw(st.integers(0, max_length)),
        max_length=max_length,
        no_repeat_ngram_size=draw(st.integers(0, 3)),
        length_penalty=draw(st.sampled_from([1.0, 0.0, 0.6, 2.0, -1.0])),
        early_stopping=draw(st.sampled_from([True, False, "never"])),
        num_return_sequences=draw(st.integers(1, num_beams)),
        use_cache=draw(st.booleans()),
    )


seeds = st.integers(0, 2**16)
source_lengths = st.lists(st.integers(1, 9), min_size=1, max_size=5)
