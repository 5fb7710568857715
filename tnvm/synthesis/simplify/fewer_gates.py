"""Remove local gates, and instantiate again so that the other gates make up for them."""

import itertools
from collections.abc import Iterable

from tnvm.synthesis.simplify.refitter import Refitter, Slot, replaced

_FRUITLESS_PASSES = 2


def shorten_words(refitter: Refitter, slots: list[Slot], places: Iterable[int]) -> list[Slot]:
    """Give each of these slots in turn the shortest word with which the target still fits."""
    for place in places:
        wires, current, _ = slots[place]
        words = refitter.words[wires[0]] if len(wires) == 1 else []
        for word in itertools.takewhile(current.__ne__, words):
            # Redraw the absorbers: to pass on a Pauli gate, they would start at a saddle.
            changes = {k: refitter.drawn(*slots[k][:2]) for k in _absorbers(slots, place)}
            if found := refitter.fit(
                replaced(slots, changes | {place: refitter.drawn(wires, word)})
            ):
                slots = found
                break
    return slots


def refit_neighbourhoods(refitter: Refitter, slots: list[Slot], tries: int) -> list[Slot]:
    """Redraw the slots around each entangler, reverse it if allowed, and shorten them again."""
    entanglers = [place for place, slot in enumerate(slots) if len(slot.wires) > 1]
    stop, fruitless = refitter.tries + tries, 0
    for place in itertools.cycle(entanglers):
        if fruitless == _FRUITLESS_PASSES * len(entanglers) or refitter.tries >= stop:
            break
        around, count = _around(slots, place), _gate_count(slots)
        if any(slots[k].word for k in around):
            changes = {k: _with_longest_word(refitter, slots[k]) for k in around}
            if found := refitter.fit(
                replaced(slots, changes | {place: _other_block(refitter, slots[place])})
            ):
                slots = min(shorten_words(refitter, found, around), slots, key=_gate_count)
        fruitless = 0 if _gate_count(slots) < count else fruitless + 1
    return slots


def delete_gates(refitter: Refitter, slots: list[Slot], places: Iterable[int]) -> list[Slot]:
    """Delete each gate without which the target still fits, as BQSKit's scanning removal does."""
    for place in places:
        for k in reversed(range(length if (length := len(slots[place].word)) > 1 else 0)):
            wires, word, x = slots[place]
            first, stop = refitter.size(wires, word[:k]), refitter.size(wires, word[: k + 1])
            shorter = Slot(wires, word[:k] + word[k + 1 :], x[:first] + x[stop:])
            slots = refitter.fit(replaced(slots, {place: shorter})) or slots
    return slots


def _absorbers(slots: list[Slot], place: int) -> list[int]:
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


def _other_block(refitter: Refitter, slot: Slot) -> Slot:
    """Another block on the same wires, if there is one."""
    blocks, (current,) = refitter.gates.blocks, slot.word
    others = [k for k, b in enumerate(blocks) if set(b.wires) == set(slot.wires) and k != current]
    block = refitter.rng.choice(others or [current])
    return refitter.drawn(blocks[block].wires, (block,))


def _with_longest_word(refitter: Refitter, slot: Slot) -> Slot:
    return refitter.drawn(slot.wires, refitter.words[slot.wires[0]][-1])


def _gate_count(slots: list[Slot]) -> int:
    return sum([len(slot.word) for slot in slots])
