import csv

import pytest
import yaml

from torchse import config
from torchse.paths import RECIPES


def results(folder, pattern="run-*"):
    (path,) = folder.glob(f"{pattern}/results.csv")
    with path.open() as file:
        return list(csv.DictReader(file))


def test_nmf_against_enmf(cli, corpora, tmp_path):
    steps = [
        f"train.{m}_{kind}.{setting}"
        for m in ("nmf", "enmf")
        for kind in ("speaker", "both")
        for setting in ("steps=2", "batch_size=4")
    ]
    printed = cli(
        "run",
        "nmf_vs_enmf",
        "--out",
        tmp_path,
        f"speech={corpora}/speech",
        f"noise={corpora}/noise",
        "mix.clips=1",
        "mix.snr_db=[0]",
        "test.metrics=[snr]",
        *steps,
    )
    before, *systems = results(tmp_path)
    assert float(before["snr"]) == pytest.approx(0, abs=0.01)
    assert len(systems) == 6 and all(float(row["snr"]) > 3 for row in systems)
    assert "enmf_semi_supervised" in printed


def test_a_sweep_of_a_users_recipe_from_anywhere(cli, corpora, tmp_path, monkeypatch):
    recipe = tmp_path / "my recipes" / "mine.yml"
    recipe.parent.mkdir()
    recipe.write_text(
        f"seed: 3\ntest: {{noisy: {corpora}/noisy, clean: {corpora}/clean, metrics: [snr]}}\n"
        "systems:\n  wiener:\n    strength: 1\n"
    )
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    assert "--multirun" in cli("run", recipe, "systems.wiener.floor_db=0,-20", status=2)
    cli("run", recipe, "systems.wiener.floor_db=0,-20", "--multirun")
    assert [path.name for path in (tmp_path / "cwd").iterdir()] == ["results"]
    out = tmp_path / "cwd/results/mine"
    scores = [float(row["snr"]) for row in results(out, "sweep-*")]
    assert (
        len(scores) == 3
        and scores[0] == pytest.approx(scores[1], abs=0.01)
        and scores[2] > scores[0] + 3
    )
    records = [yaml.safe_load(path.read_text()) for path in out.glob("run-*/provenance.yaml")]
    assert [(record["seed"], "torch" in record["versions"]) for record in records] == [
        (3, True)
    ] * 2
    saved = [yaml.safe_load(path.read_text()) for path in out.glob("run-*/settings.yaml")]
    assert {settings["systems"]["wiener"]["floor_db"] for settings in saved} == {0, -20}


@pytest.mark.parametrize("recipe", sorted(RECIPES.glob("*.yaml")), ids=lambda path: path.stem)
def test_shipped_recipes_name_the_data_they_lack(cli, recipe):
    assert "give a value for" in cli("run", recipe.stem, status=2)


def test_a_recipe_can_use_the_shipped_groups(tmp_path):
    (recipe := tmp_path / "a.yaml").write_text(
        "defaults:\n  - /data@train.rdae.data: mixed\n  - _self_\n"
    )
    assert (
        config.compose(recipe, ["train.rdae.data.babble=0.5"])["train"]["rdae"]["data"]["babble"]
        == 0.5
    )
