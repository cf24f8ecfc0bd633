from .finding import Finding as Finding, Outline as Outline, judge as judge
from .keypoints import Keypoints as Keypoints, find_keypoints as find_keypoints
from .probe import Probe as Probe
from .scene import Scene as Scene
from .surround import near as near
from .thumbnails import part_evidence as part_evidence, whole_likeness as whole_likeness
from .voting import (
    ORDERS as ORDERS,
    Ballot as Ballot,
    near_codes as near_codes,
    order_of as order_of,
    partners as partners,
)
