from .counted import colour_recipe as colour_recipe
from .names import Range as Range, named_range as named_range
from .scorer import PaletteScorer as PaletteScorer
from .summary import Colour as Colour, colours_of as colours_of
