"""The tasks that a config can name."""

from pacda.datasets.amazon import Amazon, Amazon5k
from pacda.datasets.dense_pairs import OfficeCaltech, Wine
from pacda.datasets.gaussians import Gaussians
from pacda.datasets.moons import Moons
from pacda.datasets.processed_acl import ProcessedACL
from pacda.datasets.task import TaskFamily
from pacda.datasets.user_files import UserFiles

TASKS: dict[str, type[TaskFamily]] = {
    "amazon": Amazon,
    "amazon5k": Amazon5k,
    "processed_acl": ProcessedACL,
    "wine": Wine,
    "office_caltech": OfficeCaltech,
    "moons": Moons,
    "gaussians": Gaussians,
    "files": UserFiles,
}
