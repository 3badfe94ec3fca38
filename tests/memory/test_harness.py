"""The harness, with a scripted model behind the real client. The data here is made up."""

import base64
import json
import math
import zipfile

import pytest

from harness import scores
from harness.__main__ import main
from harness.questions import names, points_at
from support import needs
from support.model_server import ModelServer

TALK = {
    "session_1_date_time": "1:56 pm on 8 May, 2023",
    "session_1": [
        {"speaker": "A", "dia_id": "D1:1", "text": "I adopted a parrot."},
        {"speaker": "B", "dia_id": "D1:2", "text": "Look!", "blip_caption": "a photo of a canoe"},
    ],
    "session_2_date_time": "10:00 am on 9 June, 2023",
    "session_2": [{"speaker": "A", "dia_id": "D2:1", "text": "The violin was a gift."}],
    "session_3_date_time": "10:00 am on 10 June, 2023",
}
ASKED = [
    {"question": "Which pet was adopted?", "answer": "parrot", "evidence": ["D1:1"], "category": 4},
    {"question": "Whose canoe?", "answer": 2023, "evidence": ["D9:9; D1:02"], "category": 2},
    {"question": "Any zeppelin?", "adversarial_answer": "x", "evidence": ["D2:1"], "category": 5},
]


def model(request):
    """An agent that tries `locate` where it may, and otherwise searches; and a judge."""
    wanted = request.body.get("format", {}).get("properties", {})
    if "tool" in wanted:
        choices = wanted["tool"]["enum"]
        tool = next(name for name in ("answer", "locate", "semantic_search") if name in choices)
        return request.says(json.dumps({"thought": "look", "tool": tool}))
    if "mark" in wanted:
        return request.says('{"mark": 4}')
    if wanted:
        return request.says(json.dumps({next(iter(wanted)): "parrot"}))
    return request.says("a purple parrot")


@pytest.fixture
def server():
    with ModelServer(model) as made:
        yield made


@pytest.fixture
def run(capsys):
    def run(*arguments):
        assert main([*map(str, arguments), "--json"]) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out)["ablations"]

    return run


@pytest.fixture
def locomo(tmp_path):
    samples = [{"sample_id": "one", "conversation": TALK, "qa": ASKED}]
    (tmp_path / "locomo10.json").write_text(json.dumps(samples), encoding="utf-8-sig")
    return tmp_path


def test_token_scores():
    assert scores.token_f1("The red, red chair!", "a red chair") == pytest.approx(0.8)
    assert scores.bleu_1("red red chair", "red chair") == pytest.approx(2 / 3)
    assert scores.bleu_1("chair", "red chair") == pytest.approx(math.exp(-1))
    assert scores.by_tokens("", "chair") == {"f1": 0, "bleu_1": 0}
    assert scores.by_tokens("No information available.", None) == {"abstained": 1}


def test_relevance_needs_the_facts():
    assert [names(["7"])(answer) for answer in ("7%", "77%", "0.7")] == [1, 0, 0]
    assert names(["west area", "east area"])("the northwest area and the East area") == 0.5
    near = points_at([(4, 5)], 1)
    assert [near(answer) for answer in ("x=4.2, y=5", "(9, 9) or (4, 5)", "here")] == [1, 0, 0]


def test_a_walk_is_remembered_and_the_ablations_take_things_away(run):
    needs.library("minigrid")
    found = run("walk", "--steps", 60, "--ablation", "all")
    assert list(found) == ["full", "vector_only", "no_spatial", "no_consolidation", "flat_layer"]
    relevance = {name: part["scores"]["relevance"] for name, part in found.items()}
    assert len(found["full"]["questions"]) == 8
    assert relevance["full"] >= 0.85
    assert relevance["full"] > max(relevance["vector_only"], relevance["no_consolidation"])
    assert not any("[battery]" in q["answer"] for q in found["flat_layer"]["questions"])


def test_a_vision_model_is_shown_the_view_and_the_agent_is_scored(run, server, tmp_path):
    needs.library("minigrid")
    models = "--llm", "ollama:agent", "--vlm", "ollama:eyes", "--url", server.url
    found = run("walk", "--steps", 6, *models, "--db-path", tmp_path / "kept.db")["full"]
    pictures = [p for r in server.requests for p in r.body["messages"][-1].get("images", ())]
    assert [base64.b64decode(picture)[:4] for picture in pictures] == [b"\x89PNG"] * 4
    assert found["scores"]["tool_choice"] == 1 / 8
    assert "purple parrot" in found["questions"][0]["steps"][0]["result"]
    assert (tmp_path / "kept.db").exists()


def test_locomo_is_replayed_and_scored(run, server, locomo):
    agent = "--llm", "ollama:agent", "--url", server.url, "--extractive"
    found = run("locomo", "--data-dir", locomo, *agent, "--ablation", "full,no_spatial")
    first, second, third = (question["scores"] for question in found["full"]["questions"])
    assert (first["hit_at_10"], first["f1"], first["bleu_1"]) == (1, pytest.approx(2 / 3), 0.5)
    assert (second["hit_at_10"], second["f1"]) == (1, 0)
    assert (third["hit_at_10"], third["abstained"]) == (0, 0)
    (step,) = found["no_spatial"]["questions"][0]["steps"]
    assert step["tool"] == "semantic_search"
    assert "2023-05-08 13:56" in step["result"]


def test_locomo_as_first_published_needs_no_model_for_evidence(run, tmp_path):
    with zipfile.ZipFile(tmp_path / "locomo10.zip", "w") as archive:
        archive.writestr("data/26.json", json.dumps(TALK | {"qa": ASKED}))
    assert run("locomo", "--data-dir", tmp_path)["full"]["scores"] == {"hit_at_10": 2 / 3}


def test_a_model_that_fails_costs_one_question_and_the_run_says_so(server, locomo, capsys):
    def failing(request):
        is_second = "canoe?" in request.body["messages"][-1]["content"]
        return request.reply(500, b"out of memory") if is_second else model(request)

    server.answer = failing
    agent = "--llm", "ollama:agent", "--url", server.url
    assert main(["locomo", "--data-dir", str(locomo), *agent]) == 1
    table, log = capsys.readouterr()
    assert "full (3 questions)" in table
    assert "failed on 1 questions" in log
    assert "out of memory" in log


def test_scenes_are_replayed_and_judged(run, server, tmp_path):
    scene = tmp_path / "scenes" / "kitchen"
    scene.mkdir(parents=True)
    waypoints = [{"position": [3, 4, 0], "timestamp": 0, "layers": {"vlm": "a parrot", "ear": ""}}]
    body = [{"timestamp": 1, "battery": "battery: 90%"}]
    question = {"question": "Where?", "answer": "3, 4", "tools_expected": ["locate"]}
    recorded = {"trajectory": waypoints, "interoception": body}
    (scene / "trajectory.json").write_text(json.dumps(recorded))
    (scene / "questions.json").write_text(json.dumps([question]))
    found = run("emem-bench", "--data-dir", tmp_path, "--llm", "ollama:m", "--url", server.url)
    (record,) = found["full"]["questions"]
    assert (record["scores"]["judge"], record["scores"]["tool_choice"]) == (4, 1)
    assert "Location: (3.0, 4.0, 0.0)" in record["steps"][0]["result"]


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "has no locomo10.json"), ("[{", "cannot be read"), ("[{}]", "another layout")],
)
def test_a_wrong_folder_is_refused_with_the_cause(tmp_path, capsys, content, message):
    if content:
        (tmp_path / "locomo.json").write_text(content)
    assert main(["locomo", "--data-dir", str(tmp_path)]) == 1
    assert message in capsys.readouterr().err
