"""How many inferences run at once."""

from typing import ClassVar

from ferrule.properties._keys import Key


class Num(int):
    """A number of streams. AUTO is what THROUGHPUT would choose; NUMA is one for each node."""

    AUTO: ClassVar[int] = -1
    NUMA: ClassVar[int] = -2


num = Key[int]("NUM_STREAMS")
