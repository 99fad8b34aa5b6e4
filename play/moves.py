"""What a request does to a game. Each function returns the new game, played on until a human is needed."""

from http import HTTPStatus

from ..envs.engine.batch import Engine
from ..envs.errors import InputError
from ..envs.positions import board_state
from ..envs.press.messages import Speech
from ..envs.saved.games import SavedPhase
from ..envs.submission import submit
from .game import Game, checked_orders
from .readings import read_letters
from .requests import HUMAN, NewGame, Orders, RefusalError, Round
from .roster import Roster

MAX_PRESS_CHARACTERS = 200_000  # that one seat may send in a game
_PER_MESSAGE = 20  # characters that each counts besides its text


def start(request: NewGame, game_id: str, seed: int, roster: Roster) -> Game:
    engine = Engine(request.map)
    powers = engine.map.powers
    chosen = {powers[engine.map.power_index(power)]: player for power, player in request.seats.items()}
    creator = powers[engine.map.power_index(request.power)]
    if chosen.setdefault(creator, HUMAN) != HUMAN:
        raise InputError(f"{creator} is your seat, so `seats` cannot give it to an agent.")
    for name in {request.opponent, *chosen.values()} - {HUMAN}:
        roster.checked(name)
    return Game(
        id=game_id,
        **request.model_dump(include={"map", "fog", "press_rounds", "max_year"}),
        seed=seed if request.seed is None else request.seed,
        seeded=request.seed is not None,
        creator=creator,
        seats={power: chosen.get(power) or request.opponent or roster.checked(None) for power in powers},
        tokens={},
        position=board_state(engine.map, engine.reset([0])[0]),
    )


def order(game: Game, power: str, request: Orders, roster: Roster) -> Game:
    check_turn(game, power, request.phase)
    orders = checked_orders(game.turn(power), request.orders)
    return _play_on(game.changed(orders=game.orders | {power: orders}), roster)


def speak(game: Game, power: str, request: Round, roster: Roster) -> Game:
    check_turn(game, power, request.phase)
    if not game.is_talking or power in game.orders:
        raise _conflict("You can send no more press in this phase." if game.press_rounds else "This game has no press.")
    if request.round != game.round:
        raise _conflict(f"The round is {game.round}, not {request.round}.")
    earlier = [*(one for phase in game.history for one in phase.messages), *game.parley.messages]
    texts = [one.text for one in earlier if one.sender == power] + [letter.text for letter in request.messages]
    if request.messages and sum(len(text) + _PER_MESSAGE for text in texts) > MAX_PRESS_CHARACTERS:
        raise InputError(f"A seat may send {MAX_PRESS_CHARACTERS:,} characters of press in a game.")
    drafts = tuple(one.draft for one in read_letters(game, power, request.messages))
    for number, (letter, draft) in enumerate(zip(request.messages, drafts, strict=True)):
        if not set(letter.confirmed) <= set(draft.confirmed or ()):
            raise InputError(f"messages.{number}.confirmed: it may hold only sentences that `check` reads in the text.")
    return _play_on(game.changed(drafts=game.drafts | {power: drafts}), roster)


def check_turn(game: Game, power: str, phase: str) -> None:
    if game.is_over:
        raise _conflict("The game is over.")
    if phase.upper() != game.phase:
        raise _conflict(f"The phase is {game.phase}, not {phase!r}.")
    if not len(game.turn(power)):
        raise _conflict(f"{power} has nothing to order in {game.phase}.")


def _conflict(message: str) -> RefusalError:
    return RefusalError(HTTPStatus.CONFLICT, message)


def _play_on(game: Game, roster: Roster) -> Game:
    while not game.is_over and not game.waiting_for:
        game = _hold_round(game, roster) if game.is_talking else _adjudicate(game, roster)
    return game


def _agents(game: Game) -> dict[str, list[str]]:
    names = dict.fromkeys(name for name in game.seats.values() if name != HUMAN)
    return {name: [power for power, player in game.seats.items() if player == name] for name in names}


def _hold_round(game: Game, roster: Roster) -> Game:
    phase = game.open_phase()
    for name, powers in _agents(game).items():
        with roster.borrowed(name) as player:
            phase.talk([(player, game.mask(powers))], game.round)
    for power, drafts in game.drafts.items():
        phase.post(0, game.engine.map.power_index(power), Speech(drafts), game.round)
    return game.changed(parley=phase.parleys[0], round=game.round + 1, drafts={})


def _adjudicate(game: Game, roster: Roster) -> Game:
    game_map, phase, orders, probabilities = game.engine.map, game.open_phase(), dict(game.orders), {}
    for name, powers in _agents(game).items():
        _, turns = phase.turns(game.mask(powers), game.press_rounds)
        for power, advice in zip(turns.power, roster.advise(name, turns), strict=True):
            orders[game_map.powers[power]], probabilities[game_map.powers[power]] = advice.orders, advice.probabilities
    phase.orders[0], _ = submit(game_map, phase.boards[0], orders)
    phase.adjudicate()
    played, board = SavedPhase(game.phase, game.position, orders, phase.messages(0), 0, probabilities), phase.boards[0]
    return game.changed(
        history=(*game.history, played),
        position=board_state(game_map, board),
        winner=game_map.powers[board["winner"]] if board["winner"] >= 0 else None,
        parley=phase.parleys[0],
        round=0,
        orders={},
    )
