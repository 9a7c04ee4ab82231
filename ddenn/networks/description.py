"""A network to and from the plain values that a result file stores."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ddenn.networks.mlp.network import MLP
from ddenn.networks.threshold.network import Feedforward, PiSigma

Network = PiSigma | Feedforward | MLP
_KINDS: dict[str, type[Network]] = {"pisigma": PiSigma, "feedforward": Feedforward, "mlp": MLP}


def describe_network(network: Network) -> dict[str, Any]:
    description = {"kind": type(network).__name__.lower(), **asdict(network)}
    if not description.get("activation_values"):  # only a user's own activation has any
        description.pop("activation_values", None)
    return description


def network_from(description: Mapping[str, Any]) -> Network:
    values: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in description.items()
    }
    return _KINDS[values.pop("kind")](**values)
