"""Fewer local gates: what one slot gives up, the others take over."""

import itertools
from collections.abc import Iterable

from tnvm.synthesis.simplify.refitter import Refitter, Slot, replaced

_FRUITLESS_PASSES = 2


def shortened(refitter: Refitter, slots: list[Slot], places: Iterable[int]) -> list[Slot]:
    """Each of these slots in turn gets the first word with which the target still fits."""
    for place in places:
        wires, own, _ = slots[place]
        words = refitter.words[wires[0]] if len(wires) == 1 else []
        for word in itertools.takewhile(own.__ne__, words):
            # Those that take over start afresh: to pass on a Pauli gate, they sit at a saddle.
            changes = {k: refitter.drawn(*slots[k][:2]) for k in _heirs(slots, place)}
            if found := refitter.fit(
                replaced(slots, changes | {place: refitter.drawn(wires, word)})
            ):
                slots = found
                break
    return slots


def reworked(refitter: Refitter, slots: list[Slot], tries: int) -> list[Slot]:
    """Open the slots around each entangler, turn it round if it may, and shorten them again."""
    entanglers = [place for place, slot in enumerate(slots) if len(slot.wires) > 1]
    stop, fruitless = refitter.tries + tries, 0
    for place in itertools.cycle(entanglers):
        if fruitless == _FRUITLESS_PASSES * len(entanglers) or refitter.tries >= stop:
            break
        around, weight = _around(slots, place), _weight(slots)
        if any(slots[k].word for k in around):
            changes = {k: _opened(refitter, slots[k]) for k in around}
            if found := refitter.fit(
                replaced(slots, changes | {place: _other(refitter, slots[place])})
            ):
                slots = min(shortened(refitter, found, around), slots, key=_weight)
        fruitless = 0 if _weight(slots) < weight else fruitless + 1
    return slots


def pruned(refitter: Refitter, slots: list[Slot], places: Iterable[int]) -> list[Slot]:
    """Without each gate that its word can do without. Not all long words are listed."""
    for place in places:
        for k in reversed(range(length if (length := len(slots[place].word)) > 1 else 0)):
            wires, word, x = slots[place]
            first, stop = refitter.size(wires, word[:k]), refitter.size(wires, word[: k + 1])
            shorter = Slot(wires, word[:k] + word[k + 1 :], x[:first] + x[stop:])
            slots = refitter.fit(replaced(slots, {place: shorter})) or slots
    return slots


def _heirs(slots: list[Slot], place: int) -> list[int]:
    """The slots around the next entangler on this one's wire, or else around the last."""
    (wire,) = slots[place].wires
    for k in itertools.chain(range(place, len(slots)), range(place, -1, -1)):
        if len(slots[k].wires) > 1 and wire in slots[k].wires:
            return _around(slots, k)
    return []


def _around(slots: list[Slot], place: int) -> list[int]:
    """The slots that lead into an entangler, and then those that follow it."""
    wires = slots[place].wires
    before = [next(k for k in range(place, -1, -1) if slots[k].wires == (w,)) for w in wires]
    return [*before, *range(place + 1, place + 1 + len(wires))]


def _other(refitter: Refitter, slot: Slot) -> Slot:
    """Another block on the same wires, if there is one."""
    blocks, (own,) = refitter.gates.blocks, slot.word
    others = [k for k, b in enumerate(blocks) if set(b.wires) == set(slot.wires) and k != own]
    block = refitter.rng.choice(others or [own])
    return refitter.drawn(blocks[block].wires, (block,))


def _opened(refitter: Refitter, slot: Slot) -> Slot:
    return refitter.drawn(slot.wires, refitter.words[slot.wires[0]][-1])


def _weight(slots: list[Slot]) -> int:
    return sum([len(slot.word) for slot in slots])
