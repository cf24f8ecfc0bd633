import random

import numpy as np
import pytest

from regionmatch.index.io import Pile, piles


@pytest.mark.parametrize("chunk", [1, 7, 1000])
def test_a_pile_is_the_list_that_it_was_made_of(monkeypatch, chunk):
    monkeypatch.setattr(piles, "CHUNK", chunk)
    chance = random.Random(0)
    texts = chance.choices(["", "a", "é", "\udce9", "a\0b", "long" * 50], k=50)
    pile, places = Pile.join([Pile.of(texts[:20]), Pile.of([]), Pile.of(texts[20:])]), chance.choices(range(50), k=70)
    assert list(pile) == [pile[at] for at in range(len(pile))] == [pile[at] for at in range(-50, 0)] == texts
    assert pile.take(np.array(places)).tolist() == [texts[at] for at in places]
    assert pile.mapped(lambda some: list(map(len, some))).where(bool).tolist() == list(map(bool, texts))
    assert piles.first_equals(piles.text_digests(pile)).tolist() == list(map(texts.index, texts))
