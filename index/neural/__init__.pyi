from .model import Checkpoint as Checkpoint, ModelError as ModelError, located as located
from .network import network_of as network_of, pinned as pinned
