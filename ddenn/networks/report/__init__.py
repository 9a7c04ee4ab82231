"""The report's tables of networks on labelled rows. Each method is a family, since each has results of its own."""

from ddenn.networks.report.cpso import CPSOFamily
from ddenn.networks.report.dde import DDEFamily
from ddenn.report.families import Family
from ddenn.report.groups import Config

_FAMILIES: dict[str, Family] = {"dde": DDEFamily(), "cpso": CPSOFamily()}


def family_of(config: Config) -> Family:
    return _FAMILIES[config["method"]]
