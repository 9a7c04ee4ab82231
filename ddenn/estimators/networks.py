"""The classifiers that train a network by DDE or CPSO."""

from typing import Any, ClassVar

from ddenn.columns import stack, take
from ddenn.data.encoder import Encoder, InputForm, NumberColumn, NumberEncoder
from ddenn.data.options import LEVELS
from ddenn.data.rows import Rows
from ddenn.engine.experiment.rows import inputs_for, settings_on_rows
from ddenn.engine.request import PRESET, Request
from ddenn.engine.trainer import one_by_one, solo_queue
from ddenn.errors import InputError
from ddenn.estimators.base import Classifier
from ddenn.estimators.parameters import with_parameters
from ddenn.estimators.pickling import ENCODER_FORM, PlainForm, settings_form
from ddenn.methods import METHODS
from ddenn.model import best_among
from ddenn.networks.description import describe_network, network_from
from ddenn.optimisers.de.settings import DDESettings
from ddenn.optimisers.pso.settings import CPSOSettings
from ddenn.optimisers.settings import Start
from ddenn.options import checked

_NETWORK_FORMS = {"encoder_": ENCODER_FORM, "network_": PlainForm(describe_network, network_from)}


class _NetworkClassifier(Classifier):
    _method: ClassVar[str]

    def _request(self, given: dict[str, Any]) -> Request:
        preset = checked("preset", given.get("preset"), PRESET)
        return Request.parse(self._method, "X", {"runs": 1} | given | {"preset": preset})

    def _input_form(self, given: dict[str, Any]) -> InputForm:
        request = self._request(given)
        is_integer = inputs_for(request) == "integer"
        if not is_integer and request.options.levels != LEVELS:
            raise InputError("--levels is for integer networks, and so needs --bits")
        return InputForm(request.options.levels if is_integer else None, uneven=request.preset == "tuned")

    def _train(self, train: Rows, given: dict[str, Any]) -> None:
        request = self._request(given)
        if not isinstance(request.given.get("start"), Start | None):
            raise InputError("start must be an array of weights, such as ddenn.load_model(path).weights")

        self.settings_ = settings_on_rows(request, train, len(self.classes_))
        learner = METHODS[self._method].learner()
        trainer = learner.trainer_for(self.settings_, train, train.take(slice(0)), self.encoder_)
        trainer.choose(one_by_one)
        self.network_ = network_from(trainer.model["network"])
        self.facts_ = trainer.facts

        finished = []
        for observed in solo_queue(trainer, request.runs):
            if observed and observed["finished"].any():
                finished.append(trainer.measure(take(observed, observed["finished"]))[0])

        runs = stack(finished)
        self.weights_ = runs["weights"][best_among(runs, {})].copy()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restores a pickle. Version 0.1 stored only each feature's range, so its middle stands in for the median."""
        super().__setstate__(state)

        ranges = state.get("encoder_")
        if isinstance(ranges, NumberEncoder):
            ends = zip(self._feature_names(), ranges.low.tolist(), ranges.high.tolist(), strict=True)
            columns = tuple(NumberColumn(name, low, high, (low + high) / 2) for name, low, high in ends)
            self.encoder_ = Encoder("class", tuple(map(str, self.classes_)), ranges.levels, columns)
            self.temperature_ = 1.0


@with_parameters(DDESettings, preset="tuned", levels=LEVELS, runs=1)
class PiSigmaClassifier(_NetworkClassifier):
    """A Pi-Sigma network with integer weights, trained by island differential evolution.

    The parameters are the flags of `ddenn dde`. One that is left at None takes the value of the preset.

    Parameters
    ----------
    preset : {"tuned", "paper"}, default "tuned"
        The settings to start from.
    levels : int, default 15
        Each feature is rounded to this many integers over its training range.
    runs : int, default 1
        Of this many runs, the one with the lowest training error is kept, as in `load_model`.
    {settings}
    random_state : int, RandomState or None
        A whole number is the `--seed` of the command.

    Attributes
    ----------
    classes_, model_, network_, weights_, encoder_, settings_, temperature_
        The labels, the model and its parts, the whole settings, and the divisor of the scores in `predict_proba`.
    facts_ : dict
        The penalty and the margin that were used.

    Examples
    --------
    >>> PiSigmaClassifier(bits=4, random_state=0).fit([[0], [1]] * 9, ["a", "b"] * 9).predict([[1]])
    array(['b'], dtype='<U1')
    """

    _method = "dde"
    _plain_forms = _NETWORK_FORMS | {"settings_": settings_form(DDESettings)}


@with_parameters(CPSOSettings, preset="tuned", levels=LEVELS, runs=1)
class CPSOClassifier(_NetworkClassifier):
    """A multilayer perceptron, trained by cooperative particle swarms.

    The parameters are the flags of `ddenn cpso`. One that is left at None takes the value of the preset, and the text
    "none" switches a setting such as `bound` off. With `bits`, the weights are integers.

    Parameters
    ----------
    preset : {"tuned", "paper"}, default "tuned"
        The settings to start from.
    levels : int, default 15
        With `bits`, each feature is rounded to this many integers over its training range.
    runs : int, default 1
        Of this many runs, the one with the lowest training error is kept, as in `load_model`.
    {settings}
    random_state : int, RandomState or None
        A whole number is the `--seed` of the command.

    Attributes
    ----------
    classes_, model_, network_, weights_, encoder_, settings_, temperature_
        The labels, the model and its parts, the whole settings, and the divisor of the scores in `predict_proba`.
    facts_ : dict
        What follows from the data, such as the error of a constant output.

    Examples
    --------
    >>> CPSOClassifier(hidden=4, random_state=0).fit([[0], [1]] * 9, ["a", "b"] * 9).predict([[1]])
    array(['b'], dtype='<U1')
    """

    _method = "cpso"
    _plain_forms = _NETWORK_FORMS | {"settings_": settings_form(CPSOSettings)}
