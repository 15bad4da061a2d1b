import threading

import httpx
import pytest

from edge_servers.labels import history
from edge_servers.labels.labeller import Labeller
from edge_servers.labels.notebook import Notebook
from edge_servers.labels.suggestions import suggest
from flids_core.errors import FlidsError
from flids_core.messages.verdicts import VerdictPoll, Verdicts
from tests.edge_servers.handmade import scoring

HONEST = {"answered": 9, "replies": 9, "stateless": 9}
FLOOD = {"failed": 9, "stateless": 900, "unanswered": 900, "same_size": 900}
ODD = {"refused": 9, "distinct": 9, "adjacent": 9, "to_service": 9}


@pytest.fixture
def see(tmp_path, talk):
    kept = history.History(tmp_path)
    return lambda *words, **more: kept.add(talk(*words, **more), scoring(0))


@pytest.fixture
def background(talk):
    return [(talk(90, 60, **HONEST).x, False), (talk(91, 60, midstream=9, slow=9).x, True)]


def teach(folder, *verdicts):
    labeller = Labeller(folder)
    labeller.take(Verdicts(verdicts=verdicts))
    labeller.keep_up(0)
    return labeller


def summary(lessons):
    return [(len(lesson.x), lesson.attack, lesson.verdict is None) for lesson in lessons]


def test_without_a_verdict_nothing_is_taken_for_benign(tmp_path, see, background):
    see(1, 20, **HONEST)
    assert teach(tmp_path).lessons(background) == []


def test_a_verdict_is_saved_and_its_windows_are_counted_with_no_pause(
    tmp_path, see, verdict, monkeypatch
):
    see(1, 10, **FLOOD)
    news, told = [Verdicts(revision=1, verdicts=(verdict(1),)).model_dump_json(), ""], []

    def controller(request):
        saved = list(Notebook.load(tmp_path).windows)
        told.append((VerdictPoll.model_validate_json(request.content).windows, saved))
        return httpx.Response(200, content=news.pop(0))

    ended = threading.Event()
    monkeypatch.setattr(ended, "wait", lambda _: ended.set())
    client = httpx.Client(base_url="http://127.0.0.1", transport=httpx.MockTransport(controller))
    Labeller(tmp_path).follow(client, ended)
    assert told == [({}, []), ({1: 10}, [1])]


def test_a_verdict_spreads_to_like_windows_only_and_at_a_lower_weight(
    tmp_path, see, verdict, background
):
    for source, rows, counted in ((1, 10, FLOOD), (2, 7, FLOOD), (3, 9, HONEST), (4, 9, ODD)):
        see(source, rows, **counted)
    judged, guessed = lessons = teach(tmp_path, verdict(1)).lessons(background)
    assert summary(lessons) == [(10, True, False), (7, True, True)]
    assert guessed.weight / 7 < judged.weight / 10 / 2


def test_a_guess_never_overrules_a_verdict(tmp_path, see, verdict, background):
    for source in (1, 2, 3, 4):
        see(source, 10 if source < 4 else 1, **FLOOD)
    verdicts = [verdict(source, source < 4, source) for source in (1, 2, 3, 4)]
    lessons = teach(tmp_path, *verdicts).lessons(background)
    assert summary(lessons) == [(1, False, False)] + [(10, True, False)] * 3


def test_the_later_of_two_verdicts_holds_until_it_is_withdrawn(tmp_path, see, verdict, background):
    see(1, 5, **FLOOD)
    first, second = verdict(1), verdict(1, False, 2)
    assert summary(teach(tmp_path, first, second).lessons(background)) == [(5, False, False)]
    assert summary(teach(tmp_path, first).lessons(background)) == [(5, True, False)]
    assert teach(tmp_path).lessons(background) == []


def test_a_verdict_gathers_windows_until_its_span_ends(tmp_path, see, verdict):
    one = verdict(1)
    labeller = teach(tmp_path, one)
    assert labeller.poll.windows == {1: 0}
    for start in (one.start, one.end - 1):
        see(1, 4, start=start)
        labeller.keep_up(0)
    assert labeller.poll.windows == {1: 6}


def test_verdicts_and_the_summary_outlive_a_restart_and_the_history(
    tmp_path, see, verdict, background
):
    see(1, 30, **FLOOD)
    teach(tmp_path, verdict(1))
    history.file_in(tmp_path).unlink()
    assert summary(Labeller(tmp_path).lessons(background)) == [(30, True, False)]
    assert Notebook.load(tmp_path).summary["tally"]["rows"] == 30


def test_no_window_is_summarised_twice(tmp_path, see):
    for source in (1, 2):
        see(source, 10)
        teach(tmp_path)
    assert Notebook.load(tmp_path).summary["tally"]["rows"] == 20


def test_a_damaged_file_is_named_and_made_again(tmp_path, see, verdict, caplog):
    see(1, 5)
    teach(tmp_path, verdict(1))
    file = Notebook.file_in(tmp_path)
    file.write_bytes(file.read_bytes()[:2000])
    with pytest.raises(FlidsError, match=file.name):
        suggest(tmp_path, 5)
    assert teach(tmp_path, verdict(1)).poll.windows == {1: 5}
    assert file.name in caplog.text


def test_suggestions_name_each_behaviour_once_until_it_has_a_verdict(tmp_path, see, verdict):
    assert suggest(tmp_path, 5) == []
    for source, counted in ((1, FLOOD), (2, ODD), (3, HONEST), (4, HONEST), (5, HONEST)):
        see(source, **counted)
    sources = {one.src_ip for one in suggest(tmp_path, 5)}
    assert len(sources) == 3
    assert sources > {"10.0.0.1", "10.0.0.2"}
    teach(tmp_path, verdict(2))
    assert "10.0.0.2" not in {one.src_ip for one in suggest(tmp_path, 5)}


def test_a_verdict_against_known_windows_is_contested_and_spreads_nowhere(
    tmp_path, see, verdict, background
):
    for source, counted in ((1, HONEST), (2, FLOOD), (3, HONEST)):
        see(source, **counted)
    lessons = teach(tmp_path, verdict(1), verdict(2, number=2)).lessons(background)
    assert {lesson.verdict: lesson.is_contested for lesson in lessons} == {1: True, 2: False}
