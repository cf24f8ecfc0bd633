from .default import DefaultProfile as DefaultProfile
from .parameters import AnyParameters as AnyParameters, Parameter as Parameter
from .profile import Extra as Extra, Profile as Profile
from .registry import get_profile as get_profile, recorded_profile as recorded_profile
from .signature import Segmentation as Segmentation, Signature as Signature
