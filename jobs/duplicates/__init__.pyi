from .job import Duplicates as Duplicates, duplicates as duplicates
