"""What HETERO tells of a compiled model."""

from ferrule.properties._keys import ReadOnlyKey

number_of_submodels = ReadOnlyKey("HETERO_NUMBER_OF_SUBMODELS")
