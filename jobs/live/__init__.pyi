from .changes import Change as Change, checked_id as checked_id, prepared as prepared
from .committing import Published as Published
from .writing import Publisher as Publisher, Writer as Writer, writer as writer
