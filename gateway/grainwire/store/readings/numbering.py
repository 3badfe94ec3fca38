"""Which of a boot's numbers are taken, in little memory."""

_BLOCK = 8  # they are kept as bits, 256 to an integer


class Numbers:
    def __init__(self) -> None:
        self._blocks: dict[int, int] = {}

    def __contains__(self, number: int) -> bool:
        return bool(self._blocks.get(number >> _BLOCK, 0) >> number % (1 << _BLOCK) & 1)

    def take(self, number: int) -> bool:
        """Whether it was still free."""
        block, bit = number >> _BLOCK, 1 << number % (1 << _BLOCK)
        taken = self._blocks.get(block, 0)
        self._blocks[block] = taken | bit
        return not taken & bit
