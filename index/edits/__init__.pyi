from .finding import Finding as Finding, Outline as Outline, judge as judge
from .keypoints import Keypoints as Keypoints, find_keypoints as find_keypoints
from .probe import Probe as Probe
from .scene import Scene as Scene
from .surround import near as near
from .thumbnails import part_evidence as part_evidence, whole_likeness as whole_likeness
from .voting import (
    ORDERS as ORDERS,
    Ballot as Ballot,
    NearCodes as NearCodes,
    add_matches as add_matches,
    no_matches as no_matches,
    partners as partners,
)
