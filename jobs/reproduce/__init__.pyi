from .job import Reproduction as Reproduction, reproduce as reproduce
