from grainwire import Store
from support.memories import fact
from support.site import counting, wait_for


def test_programs_and_commands_use_the_store_beside_a_running_gateway(site):
    with Store(site.path / "elsewhere.db") as elsewhere:
        elsewhere.put_batch(fact() for _ in range(3000))
    exporting = site.command("export", site.path / "facts.mg")[:-1]
    assert site.start(*exporting, site.path / "elsewhere.db").finish()
    config = site.enrol("boiler")
    site.gateway()
    site.board(config, counting(600, pause_s=0.005))
    with Store(site.data) as store:
        wait_for(lambda: store.query(device="boiler")["total"])
        store.supersede(store.put(fact()), fact())
        site.cli("import", "facts.mg")
        wait_for(lambda: store.query(device="boiler")["total"] == 600)
        assert store.query(type="fact")["total"] == 3001
    assert site.values("--device", "boiler") == list(range(600))
    assert "whole" in site.cli("verify")
