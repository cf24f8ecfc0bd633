from .job import Duplicates as Duplicates, EditedPair as EditedPair, duplicates as duplicates
