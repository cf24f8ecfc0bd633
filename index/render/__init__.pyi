from .drawing import VIEW_SIDE as VIEW_SIDE, Pair as Pair, View as View, draw_match as draw_match, marks_of as marks_of
from .pages import write_page as write_page
from .previews import (
    LARGEST_SIDE as LARGEST_SIDE,
    data_uri as data_uri,
    flattened as flattened,
    jpeg as jpeg,
    saved as saved,
    stored_picture as stored_picture,
)
from .sheet import notebook_html as notebook_html, saver as saver
