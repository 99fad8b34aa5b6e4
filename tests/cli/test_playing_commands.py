import gzip
import json
import signal
import subprocess
import sys
import time

import pytest

from detente.cli.api import evaluate
from detente.cli.main import main
from detente.league.puzzles_book import PUZZLES
from detente.league.results import OUTCOMES
from detente.policies.agents import DEFAULT_TEMPERATURE

SHORT = "--games 7 --max-year 1903"


@pytest.fixture
def detente(monkeypatch, capsys):
    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["detente", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert (ended.value.code or 0) == status, printed.err
        return printed

    return run


@pytest.mark.parametrize("opponents", ["--vs random first greedy", "--vs random --vs first --vs greedy"])
def test_eval_reports_each_opponent(detente, opponents):
    report = json.loads(detente(f"eval dumbbot {opponents} {SHORT} --json").out)
    assert (report["games"], report["temperature"]) == (7, DEFAULT_TEMPERATURE)
    assert list(report["results"]) == ["random", "first", "greedy"]
    for result in report["results"].values():
        assert sum(result[outcome] for outcome in OUTCOMES) == pytest.approx(1)
        assert set(result["intervals"]) == {*OUTCOMES, "mean_centers", "sum_of_squares"}
    assert report["rating"]["low"] < report["rating"]["elo"] < report["rating"]["high"]


@pytest.mark.parametrize("option", ["--seed 1", "--fog", "--map ancmed", "--max-year 1909"])
def test_each_option_changes_the_games(detente, option):
    line = f"eval dumbbot --vs greedy {SHORT} --json"
    plain, again, changed = (json.loads(detente(text).out)["results"] for text in (line, line, f"{line} {option}"))
    assert plain == again != changed


@pytest.mark.parametrize("line", [f"eval greedy {SHORT}", f"tournament random greedy {SHORT}", "puzzles greedy"])
def test_text_reports_state_the_temperature(detente, line):
    assert f"temperature {DEFAULT_TEMPERATURE:g}" in detente(line).out
    assert json.loads(detente(f"{line} --temperature 0 --json").out)["temperature"] == 0


@pytest.mark.cluster
def test_a_temperature_is_reported_only_for_the_agents_that_used_it(detente):
    search, options = "search:pretrained?candidates=2&iterations=1&draws=0", "--games 1 --max-year 1901 --temperature 2"
    report = json.loads(detente(f"eval muted:pretrained --vs random {options} --json").out)
    assert (report["temperature"], report["temperatures"]) == (2, {"muted:pretrained": 2})
    printed = detente(f"eval {search} --vs pretrained {options}").out
    assert f"no temperature set for {search}, temperature 2 for pretrained" in printed


@pytest.mark.parametrize("name", ["games.jsonl", "games.jsonl.gz"])
def test_saved_games_replay_and_are_never_overwritten(detente, tmp_path, name):
    line = f"eval dumbbot --vs random greedy {SHORT} --json"
    assert detente(f"{line} --save-games {tmp_path / name}").out == detente(line).out
    assert "File exists" in detente(f"{line} --save-games {tmp_path / name}", status=2).err
    checked = json.loads(detente(f"check {tmp_path / name} --json").out)
    assert (checked["games"], checked["mismatches"]) == (14, [])
    assert checked["phases"] >= 14 * 6


@pytest.mark.cluster
def test_saved_games_are_whole_after_sigterm(detente, tmp_path):
    file = tmp_path / "games.jsonl.gz"
    line = f"-m detente.cli.main eval random --vs random --games 1000000 --max-year 1902 --save-games {file}"
    with subprocess.Popen([sys.executable, *line.split()]) as process:
        while process.poll() is None and not (file.exists() and file.stat().st_size):
            time.sleep(0.02)
        process.terminate()
    checked = json.loads(detente(f"check {file} --json").out)
    assert (process.returncode, checked["mismatches"]) == (-signal.SIGTERM, [])
    assert checked["games"] == len(gzip.decompress(file.read_bytes()).splitlines()) > 0


@pytest.mark.parametrize("options", ["--press-rounds 1", "--seat ITALY=first --ally random", "--team ITALY+TURKEY"])
def test_agents_that_are_compared_play_the_games_that_they_play_alone(detente, tmp_path, options):
    rest = f"--vs=random first --games 2 --max-year 1901 {options} --json --save-games {tmp_path}"
    both = json.loads(detente(f"eval dumbbot --seed 0 greedy {rest}/both").out)
    for name in ("dumbbot", "greedy"):
        alone = json.loads(detente(f"eval {name} {rest}/{name}").out)
        assert (both["results"][name], both["ratings"][name]) == (alone["results"], alone["rating"])
    assert (tmp_path / "both").read_text() == (tmp_path / "dumbbot").read_text() + (tmp_path / "greedy").read_text()
    assert [row["opponent"] for row in both["differences"]] == ["random", "first"]
    for row in both["differences"]:
        own, other = (both["results"][row[side]][row["opponent"]] for side in ("agent", "minus"))
        for key, (low, high) in row["intervals"].items():
            assert row[key] == pytest.approx(own[key] - other[key])
            assert low <= row[key] <= high


def test_an_agent_differs_from_itself_by_nothing(detente):
    report = evaluate(["greedy", "greedy", "muted:greedy"], "random", games=7, max_year=1903)
    assert report == json.loads(detente(f"eval greedy greedy muted:greedy --vs random {SHORT} --json").out)
    same, twin = report["differences"]
    assert all(same[key] == twin[key] == 0 and ends == [0, 0] for key, ends in same["intervals"].items())
    printed = detente(f"eval greedy greedy --vs random {SHORT}").out
    assert "greedy minus greedy, against random: score +0.000 (+0.000 to +0.000)" in printed


def test_a_lone_agent_may_follow_its_opponent(detente):
    assert detente(f"eval --vs random {SHORT} greedy").out == detente(f"eval greedy --vs random {SHORT}").out


def test_a_mixed_tournament_gives_each_agent_as_many_seats(detente):
    line = "tournament greedy random dumbbot --mixed --games 20 --max-year 1904"
    report = json.loads(detente(f"{line} --json").out)
    assert (report["games"], report["anchor"], list(report["ratings"])[-1]) == (21, "greedy", "random")
    assert report["ratings"]["random"]["high"] < report["ratings"]["greedy"]["elo"]
    assert [result["seats"] for result in report["results"].values()] == [49] * 3
    assert sum(result["sum_of_squares"] for result in report["results"].values()) == pytest.approx(3 / 7)
    assert "21 games at mixed tables" in detente(line).out


def test_a_tournament_says_that_it_had_press(detente):
    line = "tournament greedy random --games 1 --max-year 1901 --press-rounds 1"
    assert json.loads(detente(f"{line} --json").out)["press_rounds"] == 1


def test_tournament_ranks_the_best_first(detente):
    report = json.loads(detente("tournament random greedy --games 14 --max-year 1905 --json").out)
    assert (list(report["ratings"]), report["anchor"]) == (["greedy", "random"], "random")
    assert report["results"]["greedy"]["random"]["games"] == 14


def test_puzzles_reports_each_beside_random_play(detente):
    report = json.loads(detente("puzzles dumbbot --attempts 10 --json").out)
    assert list(report["puzzles"]) == [puzzle.name for puzzle in PUZZLES]
    assert report["puzzles"]["cover-a-centre"]["pass_rate"] > report["puzzles"]["cover-a-centre"]["random_pass_rate"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("eval dumbot", "Did you mean 'dumbbot'"),
        ("eval greedy --vs random nobody", "'nobody'"),
        ("eval greedy random", "--vs random"),
        ("eval greedy --vs random --games 7 first", "first could be an agent or an opponent"),
        ("eval --vs random first greedy", "first could be an agent or an opponent"),
        ("tournament greedy --mixed", "two different agents"),
        ("eval greedy --map standart", "Did you mean 'standard'"),
        ("eval greedy --seat ITALY=first --seat italy=random", "same power twice"),
        ("eval greedy --games 0", "games"),
        ("eval greedy --games 2000000 --json", "1,000,000"),
        ("eval greedy --max-year 20", "1901"),
        ("eval greedy --temperature nan", "temperature"),
        ("tournament greedy greedy", "two different agents"),
        ("puzzles greedy --seed -1", "seed"),
    ],
)
def test_a_mistake_is_named_before_any_game(detente, line, cause):
    printed = detente(line, status=2)
    assert cause in printed.err
    assert not printed.out


@pytest.mark.cluster
def test_eval_needs_no_ray():
    line = ["eval", "greedy", "--json", *SHORT.split()]
    script = f"import sys; sys.modules['ray'] = None; sys.argv[1:] = {line}; from detente.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["games"] == 7
