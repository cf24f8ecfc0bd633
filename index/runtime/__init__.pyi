from .arguments import whole_number as whole_number
from .bits import bit_count as bit_count
from .bytewise import (
    half_sums as half_sums,
    least_bytes as least_bytes,
    load_bytes as load_bytes,
    multiply_high as multiply_high,
    repeat_short as repeat_short,
    widened as widened,
)
from .cache import cache_folder as cache_folder
from .kernels import brief_kernel as brief_kernel, inline as inline, kernel as kernel
from .keywords import (
    Option as Option,
    checked as checked,
    declared as declared,
    spelled_out as spelled_out,
    with_keywords as with_keywords,
)
from .memory import pointer as pointer, prefetch as prefetch, prefetch_bytes as prefetch_bytes
from .settings import number_setting as number_setting
from .simd import (
    LANES as LANES,
    WHOLES as WHOLES,
    absolute as absolute,
    add_capped as add_capped,
    aligned as aligned,
    first_equal as first_equal,
    floats as floats,
    lanes_below as lanes_below,
    load as load,
    load_four as load_four,
    load_one as load_one,
    lowest as lowest,
    minimum as minimum,
    multiply_add as multiply_add,
    padded as padded,
    shorts as shorts,
    splat as splat,
    sqrt as sqrt,
    store as store,
    total as total,
    where_less as where_less,
    with_lane as with_lane,
    zero_sums as zero_sums,
)
from .threads import across as across, cores as cores
