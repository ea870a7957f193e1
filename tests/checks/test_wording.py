"""Findings are facts until the report words them, in the vocabulary of the kind of layer."""

import inspect
import pickle
import re
from string import Formatter

import numpy as np
import pytest

from layerkit.adapters import vocabulary as of_adapters
from layerkit.autograd import derivative
from layerkit.checks import Observation, sentence
from layerkit.checks.sentences.findings import FINDINGS
from layerkit.checks.sentences.phrases import PHRASES
from layerkit.cpp import child_layer
from layerkit.support.attempt import Refusal
from layerkit.support.wording import Vocabulary

SENTENCES = PHRASES | {kind: text for kinds in FINDINGS.values() for kind, text in kinds.items()}
SLOTS = {slot for text in SENTENCES.values() for _, slot, _, _ in Formatter().parse(text) if slot}


def test_every_kind_has_one_sentence():
    assert len(SENTENCES) == len(PHRASES) + sum(map(len, FINDINGS.values()))


def test_every_phrase_that_a_sentence_names_exists():
    assert {slot for slot in SLOTS if "-" in slot and " " not in slot} <= set(SENTENCES)


@pytest.mark.parametrize("own", [of_adapters.TORCH, of_adapters.JAX, child_layer._IN_CPP])
def test_a_vocabulary_fills_only_slots_that_exist(own):
    codes = {f"advice-on-{code}" for _, code in FINDINGS}
    names = {name for name in own.phrases if not name.endswith("-refused")}
    of_gradcheck = re.findall(r'"([a-z]+(?:-[a-z]+)+)"', inspect.getsource(derivative))
    assert names <= {*SENTENCES, *SLOTS, *codes, *of_gradcheck}


def test_a_noun_stands_for_itself_unless_the_vocabulary_has_another():
    seen = Observation("right-at-one")
    assert sentence(seen).startswith("With a top diff of 1")
    assert sentence(seen, Vocabulary({"top diff": "cotangent"})).startswith("With a cotangent of 1")


def test_a_users_text_is_never_taken_for_a_slot():
    seen = Observation("adds-to-diff", "{generator}")
    assert "the diff of {generator}." in sentence(seen)
    assert sentence(Observation.saying("{blob} self.rng")) == "{blob} self.rng"


def test_equal_facts_make_equal_observations():
    def scaled(factor):
        return Observation("wrong-scale", "x", how=Observation("scaled", factor=factor))

    assert scaled(2.0) == scaled(np.float32(2.000001)) != scaled(2.01)
    assert len({scaled(2.0), scaled(2.0), scaled(2.0).in_layer("fc")}) == 2


def test_an_exception_is_kept_as_text():
    error = ValueError("no", lambda: "this cannot be pickled")
    seen = Observation("in-place-raises", "bottom[0]", refusal=Refusal(error))
    assert "it raises ValueError: ('no'," in sentence(pickle.loads(pickle.dumps(seen)))
