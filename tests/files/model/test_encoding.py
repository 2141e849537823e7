import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from steadfit.files.model.encoding import DTYPES, Decoder, Encoder

leaves = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(),
    st.sampled_from(DTYPES).flatmap(lambda dtype: arrays.from_dtype(np.dtype(dtype))),
    arrays.arrays(st.sampled_from(DTYPES), arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)),
    arrays.arrays(float, (3, 2)).map(np.asfortranarray),
    st.lists(st.text(), max_size=3).map(lambda names: np.array(names, object)),
)
values = st.recursive(
    leaves,
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text() | st.integers(), inner),
    max_leaves=6,
)


def round_trip(value):
    encoder = Encoder()
    text = json.dumps(encoder.encode(value), allow_nan=False)
    return Decoder(b"".join(array.tobytes() for array in encoder.arrays)).decode(json.loads(text))


def exactly(value):
    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        return type(value), value.dtype, value.shape, value.flags.f_contiguous, value.tobytes()
    if isinstance(value, list | tuple | dict | np.ndarray):
        return type(value), [exactly(item) for item in (value.items() if isinstance(value, dict) else value)]
    return repr(value)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(values)
def test_values_come_back_with_their_type_and_every_bit(value):
    assert exactly(round_trip(value)) == exactly(value)


def test_strided_and_big_endian_arrays_come_back_native_and_writable():
    array = np.arange(24, dtype=">f8").reshape(4, 6)[::2, ::-3]
    back = round_trip(array)
    assert np.array_equal(back, array)
    assert back.dtype.isnative
    assert back.flags.writeable


@pytest.mark.parametrize(
    "change",
    [{"dtype": "|O"}, {"shape": [10**12]}, {"shape": [-1]}, {"shape": [0, 10**12]}, {"start": 9}, {"start": -8}],
)
def test_an_array_cannot_reach_outside_the_data(change):
    with pytest.raises(ValueError, match="array"):
        Decoder(bytes(16)).decode({"array": {"dtype": "<f8", "shape": [1], "order": "C", "start": 0} | change})


def test_the_same_bytes_cannot_be_used_over_and_over():
    with pytest.raises(ValueError, match="more bytes"):
        Decoder(bytes(16)).decode([{"array": {"dtype": "<f8", "shape": [2], "order": "C", "start": 0}}] * 2)
