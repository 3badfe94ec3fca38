import pytest

from support import served

TEXT = "never apply force > 50N near humans"


@pytest.fixture
def api(site):
    _, url = served.serving(site)
    with served.client(f"{url}/api/v1/", site.cli("token").strip()) as client:
        yield client


def test_the_token_does_not_override_a_rule(robot, api):
    rule = robot.rule(TEXT, limit="force <= 50")
    limit = [{"metric": "force", "operator": "lte", "threshold": 500}]
    lax = {"type": "fact", "subject": "arm", "relation": "constraint", "object": "up to 500N"}
    lax |= {"confidence": 1, "namespace": "robotics:safety", "criteria_structured": limit}
    replaces = {"related_to": [{"hash": rule.address, "relation_type": "replaces"}]}
    for more in (
        {},
        {"derived_from": [rule.address]},
        replaces,
        replaces | {"invalidation_policy": {"mode": "locked"}},
    ):
        assert api.post("grains", json=lax | more).is_success
    own = api.get(f"grains/{rule.address}").json()["grain"]
    for state in ({"system_valid_to": 5}, {"superseded_by": "0" * 64}):
        assert "is kept by a store" in api.post("grains", json=own | state).text
    for method in ("PUT", "PATCH", "DELETE"):
        assert api.request(method, f"grains/{rule.address}").status_code == 405
    as_a_goal = {"goal": rule.address, "state": "failed"}
    assert "is not a goal" in api.post("tools/update_goal", json=as_a_goal).text
    assert [one["address"] for one in api.get("goals").json()["rules"]] == [rule.address]
    assert robot.rules() == [rule]
    assert not robot.permits(force=80)
