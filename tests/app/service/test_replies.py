import json

from hypothesis import given, strategies as st

from regionmatch.index.io import json_attributes
from regionmatch.service.replies import QuickJson

texts = st.text() | st.text(st.sampled_from('a"\\\x01\udc80'))
values = texts | st.integers() | st.floats(allow_nan=False) | st.booleans() | st.dates() | st.datetimes()


@given(st.dictionaries(texts, values, max_size=3))
def test_quick_json_is_ascii_and_says_what_the_standard_library_would(attributes):
    assert json.loads(QuickJson(attributes).body.decode("ascii")) == json_attributes(attributes)
