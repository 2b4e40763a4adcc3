"""The available tasks, by the names that `options.presets.get_task_name` returns."""

from wordvane.options.declarations import Options
from wordvane.options.presets import get_task_name
from wordvane.training.tasks.base import Task
from wordvane.training.tasks.items import ItemTask
from wordvane.training.tasks.words import WordTask

TASKS: dict[str, Task] = {"words": WordTask(), "items": ItemTask()}


def get_task(options: Options) -> Task:
    return TASKS[get_task_name(options.preset)]
