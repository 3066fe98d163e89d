from copy import deepcopy

from hypothesis import given
from hypothesis import strategies as st

from seqlab.settings.compare import UNSET, flatten, merge

KEYS, VALUES = st.sampled_from("abc"), st.none() | st.integers(0, 3)
SECTION = st.dictionaries(KEYS, VALUES | st.just(UNSET))
STORED = st.dictionaries(st.sampled_from("xy"), st.dictionaries(KEYS, VALUES))


@given(STORED, st.dictionaries(st.sampled_from("xy"), SECTION))
def test_each_setting_is_the_given_one_and_otherwise_the_stored_one(stored, typed):
    before = deepcopy([stored, typed])
    expected = flatten(stored) | {key: x for key, x in flatten(typed).items() if x != UNSET}
    assert flatten(merge(stored, typed)) == expected
    assert [stored, typed] == before


def test_a_section_that_names_a_class_takes_only_the_stored_keys_that_it_asks_for():
    stored = {"data": {"_target_": "Old", "name": "a", "column": "b", "tests": {"old": "c"}}}
    given = {"data": {"_target_": "New", "column": UNSET, "size": UNSET, "tests": {"new": "d"}}}
    assert merge(stored, given) == {
        "data": {"_target_": "New", "column": "b", "tests": {"new": "d"}}
    }
