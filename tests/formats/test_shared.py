"""What all plugins share: the shape of a repair, typed details, and text."""

from dataclasses import dataclass

import pytest

from modelbuild import BuildError
from modelbuild_formats import CommonDetails, Interface, Repair, Repairs, decode_text, listed


class Absolute(Repair):
    name = "absolute"

    def find(self, numbers):
        return [index for index, number in enumerate(numbers) if number < 0]

    def why_not(self, numbers, places):
        return "it is too large" if min(numbers) < -9 else None

    def rewrite(self, numbers, places):
        numbers[:] = map(abs, numbers)
        return f"turned {listed(places)}"


class Required(Absolute):
    required_because = "a number is negative"


class Notes:
    """Stands for a stage's context."""

    def __init__(self, *off):
        self.said = []
        self.may_repair = lambda name: name not in off
        self.remark = self.repaired = lambda *words: self.said.append(words[-1])


@pytest.mark.parametrize(
    ("before", "off", "after", "said"),
    [
        ([1, -2], (), [1, 2], ["turned `1`"]),
        ([1, 2], (), [1, 2], []),
        ([1, -2], ("absolute",), [1, -2], []),
        ([-10], (), [-10], ["the repair `absolute` was not made, because it is too large"]),
    ],
)
def test_a_repair_is_made_and_reported_only_where_it_applies_and_may(before, off, after, said):
    numbers, repairs = list(before), Repairs(notes := Notes(*off))
    assert repairs.apply(Absolute(), numbers) == (before != after) == (repairs.made == ["absolute"])
    assert (numbers, notes.said) == (after, said)


def test_a_required_repair_that_is_off_fails_only_where_it_applies():
    repairs = Repairs(Notes("absolute"))
    assert not repairs.apply(Required(), [1])
    with pytest.raises(BuildError, match="a number is negative") as raised:
        repairs.apply(Required(), [-1])
    assert raised.value.code == "repair_disabled"


def test_details_keep_their_types_and_their_neighbours_through_a_file(tmp_path):
    @dataclass(frozen=True)
    class Own:
        sizes: tuple[int, ...] = ()

    Interface(()).with_details(Own((1, 2))).with_details(CommonDetails({"a": "b"})).write(tmp_path)
    interface = Interface.read(tmp_path)
    assert (interface.details_as(Own), interface.aliases) == (Own((1, 2)), {"a": "b"})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_text_is_read_however_it_was_saved(encoding):
    assert decode_text("café\r\nthé\r".encode(encoding)) == "café\nthé\n"
