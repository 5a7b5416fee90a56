from vlnlab.core.registry import registered
from vlnlab.settings.recipe import Recipe
from vlnlab.tasks.actions import ActionPrediction, ActionRegression, ObjectGrounding, SpatialRelations
from vlnlab.tasks.classes import MaskedRegionClasses, MaskedRegions
from vlnlab.tasks.generation import FutureView, MaskedPanorama, MaskedTrajectory
from vlnlab.tasks.language import MaskedLanguage, TrajectoryMatching
from vlnlab.tasks.task import Task

TASKS: dict[str, type[Task]] = {
    task.name: task
    for task in (
        MaskedLanguage,
        MaskedRegions,
        MaskedRegionClasses,
        TrajectoryMatching,
        ActionPrediction,
        ActionRegression,
        SpatialRelations,
        ObjectGrounding,
        MaskedTrajectory,
        MaskedPanorama,
        FutureView,
    )
}


def pretraining_tasks(recipe: Recipe) -> dict[str, Task]:
    """The tasks that pretraining runs; none if it has no steps."""
    chosen = {name: registered(TASKS, name, "task") for name in recipe.pretrain.tasks}
    for table in (recipe.pretrain.mask, recipe.semantics.selection, recipe.semantics.modes):
        for name in table:
            registered(TASKS, name, "task")
    active = recipe.pretrain.tasks if recipe.pretrain.steps else {}
    return {name: chosen[name](recipe) for name in sorted(active) if active[name]}
