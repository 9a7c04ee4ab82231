"""The classifier that searches for small circuits."""

import warnings
from dataclasses import asdict
from typing import Any, ClassVar

from ddenn.circuits.network import NO_WEIGHTS, Circuit
from ddenn.circuits.ports import ports_from
from ddenn.circuits.rules import rules_text
from ddenn.circuits.search.trainer import CircuitTrainer
from ddenn.circuits.settings import CircuitSettings
from ddenn.circuits.stored import best_first
from ddenn.data.encoder import Encoder, InputForm
from ddenn.data.rows import Rows
from ddenn.engine.experiment.rows import settings_on_rows
from ddenn.engine.request import Request
from ddenn.engine.trainer import solo_queue
from ddenn.estimators.base import Classifier
from ddenn.estimators.parameters import with_parameters
from ddenn.estimators.pickling import ENCODER_FORM, PlainForm, settings_form
from ddenn.model import Model


def _describe_front(front: list[Model]) -> dict[str, Any]:
    """Describes circuits that share their encoder and their ports."""
    return {
        "encoder": front[0].encoder.describe(),
        "ports": [asdict(port) for port in front[0].network.ports],
        "circuits": [(model.network.describe(), model.run) for model in front],
    }


def _front_from(description: dict[str, Any]) -> list[Model]:
    encoder = Encoder.from_description(description["encoder"])
    ports = ports_from(description["ports"])
    return [
        Model(Circuit.from_description(circuit, ports), NO_WEIGHTS, encoder, run)
        for circuit, run in description["circuits"]
    ]


def _describe_circuit(circuit: Circuit) -> dict[str, Any]:
    return circuit.describe() | {"ports": [asdict(port) for port in circuit.ports]}


def _circuit_from(description: dict[str, Any]) -> Circuit:
    return Circuit.from_description(description, ports_from(description["ports"]))


@with_parameters(CircuitSettings, runs=1)
class CircuitClassifier(Classifier):
    """The most accurate circuit of rules that the search finds within a budget of look-up tables (LUTs).

    The parameters are the flags of `ddenn circuit`. One that is left at None takes the command's default.

    Parameters
    ----------
    runs : int, default 1
        The circuits of this many runs are chosen among.
    {settings}
    random_state : int, RandomState or None
        A whole number is the `--seed` of the command.

    Attributes
    ----------
    front_ : list of Model
        Circuits of many sizes, the best on validation rows first. Each one's size is `network.luts`.
    luts_ : int
        The size of the first, which is the one that predicts.
    classes_, model_, network_, encoder_, settings_, temperature_
        The labels, the model and its parts, the whole settings, and the divisor of the scores in `predict_proba`.

    Examples
    --------
    >>> circuit = CircuitClassifier(max_luts=10, random_state=0).fit([[0], [1]] * 9, ["a", "b"] * 9)
    >>> circuit.predict([[1]])
    array(['b'], dtype='<U1')
    """

    _plain_forms: ClassVar[dict[str, PlainForm]] = {
        "encoder_": ENCODER_FORM,
        "settings_": settings_form(CircuitSettings),
        "network_": PlainForm(_describe_circuit, _circuit_from),
        "front_": PlainForm(_describe_front, _front_from),
    }

    def _input_form(self, given: dict[str, Any]) -> InputForm:
        return InputForm(None, raw=True)

    def _train(self, train: Rows, given: dict[str, Any]) -> None:
        request = Request.parse("circuit", "X", given)
        self.settings_ = settings_on_rows(request, train, len(self.classes_))
        trainer = CircuitTrainer(self.settings_, self.encoder_, train, train.take(slice(0)))
        for notice in trainer.notices:
            warnings.warn(notice, stacklevel=3)

        models = []
        merits = []
        for observed in solo_queue(trainer, request.runs):
            if observed and observed["finished"][0]:
                circuits = trainer.circuits(observed["circuits"][0])
                models += [Model(circuit, NO_WEIGHTS, self.encoder_, int(observed["run"][0])) for circuit in circuits]
                merits += observed["front_merit"][0].tolist()

        self.front_ = [models[place] for place in best_first(merits, [model.network.luts for model in models])]
        self.network_ = self.front_[0].network
        self.weights_ = NO_WEIGHTS
        self.luts_ = self.network_.luts

    def rules(self) -> str:
        """Writes the circuit in words, as `ddenn rules` prints it."""
        model = self.model_
        return rules_text(self.network_, model.encoder)
