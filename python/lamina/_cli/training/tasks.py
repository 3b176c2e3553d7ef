"""The tasks that `lamina train` knows. What the model finds in an image chooses one."""

from typing import Any

from lamina._cli.training.classification import Classification
from lamina._cli.training.detection import Detection
from lamina._cli.training.task import Task
from lamina._run_format import Finds

TASKS: dict[Finds, type[Task[Any]]] = {
    "classes": Classification,
    "boxes": Detection,
    "masks": Detection,
}
