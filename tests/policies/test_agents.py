import diplomacy
import pytest

from detente.envs.errors import InputError
from detente.policies import load_agent
from tests.tiny_model import build_tiny_model


@pytest.mark.parametrize(
    ("name", "map_name"), [("pretrained", "standard"), ("pretrained", "ancmed"), ("random", "modern")]
)
def test_agents_give_the_package_only_orders_that_it_lists(name, map_name):
    game, agent, kinds = diplomacy.Game(map_name=map_name), load_agent(name, seed=1), set()
    for _ in range(20):
        legal = {order for orders in game.get_all_possible_orders().values() for order in orders}
        for power in game.powers:
            orders = agent.orders(game, power)
            assert set(orders) <= legal
            if game.phase_type != "A":
                assert len(orders) == len(game.get_orderable_locations(power))
            game.set_orders(power, orders)
        kinds.add(game.phase_type)
        game.process()
    assert kinds >= {"M", "A"}


def test_a_seed_fixes_an_agents_play_but_its_games_differ():
    game = diplomacy.Game()

    def openings(seed):
        agent = load_agent("random", seed=seed)
        return [agent.orders(game, "russia") for _ in range(3)]

    assert openings(0) == openings(0) != openings(1)
    assert openings(0)[0] != openings(0)[1]


def test_a_finished_game_gets_no_orders():
    game = diplomacy.Game()
    game.draw()
    assert load_agent("greedy").orders(game, "FRANCE") == []


def test_a_plain_hugging_face_model_is_an_agent(tmp_path):
    agent = load_agent(f"hf:{build_tiny_model(tmp_path)}", temperature=0)
    assert [order[:5] for order in agent.orders(diplomacy.Game(), "FRANCE")] == ["F BRE", "A MAR", "A PAR"]


def test_mistakes_name_their_cause(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'dumbbot'"):
        load_agent("dumbot")
    with pytest.raises(InputError, match="neither a run nor a checkpoint"):
        load_agent(tmp_path)
    with pytest.raises(InputError, match="temperature"):
        load_agent("random", temperature=-1)
    with pytest.raises(InputError, match="Did you mean 'FRANCE'"):
        load_agent("random").orders(diplomacy.Game(), "FRANC")
