from .isolation import (
    Died as Died,
    end_children as end_children,
    guarded as guarded,
    start_children as start_children,
    turn_to as turn_to,
)
from .progress import Progress as Progress, clock as clock
from .tasks import Cluster as Cluster, Result as Result, Task as Task, step_aside as step_aside
