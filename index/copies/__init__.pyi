from .prints import may_be_copies as may_be_copies, print_of as print_of
from .specimen import Specimen as Specimen
from .verdict import Verdict as Verdict, compare as compare, same_picture as same_picture, same_shape as same_shape
