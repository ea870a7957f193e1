"""The reader and the protobuf package must find the same message in a text."""

import math
import random

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from layerkit.prototxt.message import Message
from layerkit.prototxt.parser import parse
from layerkit.prototxt.source import Source

COLOURS = {0: "RED", 1: "GREEN", 2: "t"}
KINDS = {"int64": int, "double": float, "bool": bool, "string": str}
FIELDS = (*KINDS, "enum", "message")
CHARACTERS = "ab7 \"'\\#{}<>[]:,;?\n\r\t\a\0\x7fé漢😀"


def node_class():
    """A message with one repeated field of each type, named after the type."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="node.proto")
    colour, node = file.enum_type.add(name="Colour"), file.message_type.add(name="Node")
    for number, name in COLOURS.items():
        colour.value.add(name=name, number=number)
    for number, name in enumerate(FIELDS, 1):
        node.field.add(
            name=name,
            number=number,
            label=field.LABEL_REPEATED,
            type=field.Type.Value(f"TYPE_{name.upper()}"),
            type_name={"enum": ".Colour", "message": ".Node"}.get(name),
        )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Node"))


Node = node_class()


def as_node(message):
    message.require_known(FIELDS)
    return Node(
        **{name: message.all(name, kind) for name, kind in KINDS.items()},
        enum=message.all_enums("enum", COLOURS),
        message=[as_node(inner) for inner in message.all("message", Message)],
    )


def assert_read_alike(text):
    ours, theirs = as_node(parse(Source.from_text(text))), text_format.Parse(text, Node())
    assert str(ours) == str(theirs), text  # as text, so that NaN equals NaN


def spell_character(rng, character, quote):
    data = character.encode()
    spellings = [
        "".join(f"\\{byte:03o}" for byte in data),
        "".join(f"\\x{byte:02x}" for byte in data),
    ]
    if character in "\"'\\\n\r\t\a":
        spellings.append(
            "\\" + dict(zip("\n\r\t\a", "nrta", strict=True)).get(character, character)
        )
    if character.isprintable() and character not in (quote, "\\"):
        spellings += [character] * 3
    return rng.choice(spellings)


def spell_string(rng):
    quote = rng.choice("\"'")
    characters = rng.choices(CHARACTERS, k=rng.randrange(6))
    return quote + "".join(spell_character(rng, it, quote) for it in characters) + quote


def spell_value(rng, field, depth):
    sign = rng.choice(["", "-"])
    if field == "int64":
        return sign + rng.choice(["{}", "0x{:x}", "0X{:X}", "0{:o}"]).format(rng.getrandbits(63))
    if field == "double":
        number = math.ldexp(rng.random(), rng.randint(-60, 60))
        digits = [repr(number), f"{number:E}", f"{number:.3f}", ".25", "3.", "7", "1e5"]
        finite = rng.choice(digits) + rng.choice(["", "f", "F"])
        return sign + rng.choice([finite] * 9 + ["inf", "Infinity", "nan"])
    if field == "bool":
        return rng.choice(["true", "True", "t", "1", "false", "False", "f", "0"])
    if field == "enum":
        return str(rng.choice([*COLOURS, *COLOURS.values()]))
    if field == "string":
        return " ".join(spell_string(rng) for _ in range(rng.randint(1, 3)))
    opener, closer = rng.choice(["{}", "<>"])
    return opener + spell_message(rng, depth + 1) + closer


def spell_message(rng, depth=0):
    def gap():
        return rng.choice(["", " ", "\t", "\n", "\r\n", "# a { 'comment\n"])

    text = ""
    for field in rng.choices(FIELDS if depth < 3 else FIELDS[:-1], k=rng.randrange(1, 8)):
        values = [gap() + spell_value(rng, field, depth) + gap() for _ in range(rng.randint(1, 3))]
        colon = rng.choice([":", ""]) if field == "message" else ":"
        value = rng.choice([values[0], f"[{','.join(values)}]"])
        text += gap() + field + gap() + colon + value + rng.choice(" ,;\n")
    return text


@pytest.mark.parametrize("seed", range(10))
def test_random_spellings_and_what_protobuf_prints(seed):
    rng = random.Random(seed)
    for _ in range(20):
        text = spell_message(rng)
        assert_read_alike(text)
        styles = ("as_utf8", "as_one_line", "use_short_repeated_primitives", "pointy_brackets")
        style = {name: rng.random() < 0.5 for name in styles}
        assert_read_alike(text_format.MessageToString(text_format.Parse(text, Node()), **style))


@pytest.mark.parametrize("seed", range(5))
def test_a_damaged_text_is_read_or_refused_with_a_position(seed):
    rng = random.Random(seed)
    refusals = []
    for _ in range(200):
        text = spell_message(rng, depth=2)
        at = rng.randrange(len(text))
        try:
            parse(Source.from_text(text[:at] + rng.choice(CHARACTERS) + text[at + 1 :]))
        except ValueError as error:
            refusals.append(str(error))
    assert len(refusals) > 20
    assert all(refusal.startswith("<text>, line ") for refusal in refusals)
