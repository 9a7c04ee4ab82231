"""The report's tables of searches on a user's problem. All methods form one family, so that they are compared."""

from ddenn.functions.report.family import ObjectiveFamily
from ddenn.report.families import Family
from ddenn.report.groups import Config

_FAMILY = ObjectiveFamily()


def family_of(config: Config) -> Family:
    return _FAMILY
