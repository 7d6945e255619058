import collections
import csv
import itertools
import shutil

import numpy as np
import pytest
import yaml
from scipy import stats
from signals import noise, save

from torchse.config.composing import compose
from torchse.system.paths import RECIPES


def results(folder, pattern="run-*", name="results"):
    (path,) = folder.glob(f"{pattern}/{name}.csv")
    with path.open() as file:
        return list(csv.DictReader(file))


def test_nmf_against_enmf(cli, corpora, tmp_path):
    folders = f"speech={corpora}/speech", f"noise={corpora}/noise"
    settings = "tested=1", "steps=2", "mix.unheard.snr_db=[0]", "test.metrics=[snr]"
    printed = cli("run", "nmf_vs_enmf", "--out", tmp_path, *folders, *settings)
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
    assert compose(recipe, ["train.rdae.data.babble=0.5"])["train"]["rdae"]["data"]["babble"] == 0.5


def test_the_lle_paper_averages_its_folds_beside_the_papers_figures(cli, corpora, tmp_path):
    folders = [
        f"speech={corpora}/speech",
        f"talker={corpora}/clean",
        f"car={corpora}/noise/kind0/clip.wav",
    ]
    small = ["mix.training.utterances=[0,2]", "average.fold=[0,1]", "test.metrics=[snr]"]
    for name in ("examples", "tested"):
        small += [
            f"mix.{name}.{setting}" for setting in ("utterances=[2,4]", "folds=2", "snr_db=[0]")
        ]
    for name in ("direct", "mask", "our_ldc_tuned"):
        small += [f"train.{name}.{key}=1" for key in ("steps", "batch_size", "validation_clips")]
    names = itertools.product(("direct", "mask", "our"), ("dl", "ldc"))
    small += [f"train.{front}_{method}.count=70" for front, method in names]
    small += ["mix.examples.utterances=[0,4]"]
    cli("run", "paper_lle", "--out", tmp_path, *folders, *small)
    rows = {(row["set"], row["system"]): row for row in results(tmp_path)}
    assert len(rows) == 20 and {row["files"] for row in rows.values()} == {"2"}
    assert rows["car", "direct_ldc"]["paper_pesq"] == "2.44"
    assert (
        float(rows["car", "noisy input"]["seg_snr_gain"])
        == 0
        < float(rows["car", "our_ldc"]["seg_snr_gain"])
    )


def test_the_scrnmf_paper_compares_atoms(cli, corpora, tmp_path):
    folders = f"speech={corpora}/speech", f"noise={corpora}/noise/kind0"
    cli("run", "paper_scrnmf", "--out", tmp_path, *folders, "test.metrics=[snr]")
    rows = {row["system"]: row["atom_similarity"] for row in results(tmp_path)}
    assert 0 < float(rows["plain"]) < 1 and 0 < float(rows["scrnmf"]) < 1 and rows["wiener"] == ""


def test_keys_that_share_a_name_with_a_folder_are_still_values(cli, corpora, tmp_path):
    (tmp_path / "noisy").mkdir()
    recipe = shutil.copy(RECIPES / "compare.yaml", tmp_path)
    settings = f"noisy={corpora}/noisy", f"clean={corpora}/clean", "--out", tmp_path / "results"
    printed = cli("run", recipe, *settings, "model=wiener,nmf", "--multirun")
    assert "| wiener " in printed and "| nmf " in printed
    (page,) = tmp_path.glob("results/sweep-*/report.html")
    assert "enhanced (model=nmf)" in page.read_text("utf-8")
    assert "did you mean 'model'" in cli("run", recipe, *settings, "modle=nmf", status=2)


def test_the_four_filters_in_simulated_rooms(cli, corpora, tmp_path):
    for kind in ("babble", "pink"):
        save(tmp_path / f"{kind}.flac", noise(3))
    settings = f"speech={corpora}/speech", f"noisex={tmp_path}", "rooms.count=1", "rooms.seconds=4"
    assert "11.850" in cli("run", "paper_pmwf", *settings, "--out", tmp_path)
    (table,) = tmp_path.glob("run-*/results.csv")
    gains = [row["sinr_gain"] for row in csv.DictReader(table.read_text().splitlines())]
    assert len(gains) == 32 and min(float(gain) for gain in gains if gain) > 2
    assert "data:audio/mpeg" in table.with_name("report.html").read_text("utf-8")


def test_the_array_model_leads_in_harder_rooms(cli, corpora, tmp_path):
    for seed, kind in enumerate(("babble", "factory1", "pink")):
        save(tmp_path / f"{kind}.flac", noise(9, seed=seed))
    settings = [
        f"speech={corpora}/speech",
        f"noisex={tmp_path}",
        "rooms.count=1",
        "rooms.seconds=2",
    ]
    settings += ["rooms.metrics=[si_sdr]"]
    cli("run", "arrays", *settings, "rooms.conditions.walking.walk=0.3", "--out", tmp_path)
    leads = [row for row in results(tmp_path, name="leads") if row["over"] == "rdae"]
    assert len(leads) == 7 and np.mean([float(row["si_sdr"]) for row in leads]) > 1


def test_a_lead_counts_each_utterance_once(cli, corpora, tmp_path):
    (tmp_path / "a.yaml").write_text(
        f"mix: {{m: {{speech: {corpora}/speech, noise: {corpora}/noise, snr_db: [0, 5]}}}}\n"
        "test: {noisy: m/noisy, clean: m/clean, metrics: [snr]}\nsystems: {wiener: }\n"
        "leads: [[wiener, noisy input]]"
    )
    assert "snr_margin" in cli("run", tmp_path / "a.yaml", "--out", tmp_path)
    before, after = (
        snr_by_utterance(next(tmp_path.glob(f"{name}-*/scores.csv")))
        for name in ("noisy_input", "wiener")
    )
    gains = [np.mean(after[name]) - np.mean(before[name]) for name in before]
    low, high = stats.ttest_1samp(gains, 0).confidence_interval()
    (lead,) = results(tmp_path, name="leads")
    assert len(gains) == 4
    assert float(lead["snr"]) == pytest.approx((low + high) / 2, abs=1e-3)
    assert float(lead["snr_margin"]) == pytest.approx((high - low) / 2, abs=1e-3)
    wrong = "run", tmp_path / "a.yaml", "--out", tmp_path
    assert "did you mean 'wiener'" in cli(*wrong, "leads=[[weiner,wiener]]", status=2)
    assert "pairs" in cli(*wrong, "leads=[wiener]", status=2)


def snr_by_utterance(path):
    scores = collections.defaultdict(list)
    for row in csv.DictReader(path.read_text().splitlines()):
        scores[row["file"].rpartition("/")[2]].append(float(row["snr"]))
    return scores


def test_a_rerun_follows_its_inputs(cli, corpora, tmp_path):
    for name in ("speech", "noise"):
        shutil.copytree(corpora / name, tmp_path / name)
    (tmp_path / "a.yaml").write_text(
        f"mix: {{m: {{speech: {tmp_path}/speech, noise: {tmp_path}/noise/kind0, snr_db: [0]}}}}\n"
        f"train: {{own: {{model: nmf, speech: {tmp_path}/speech, steps: 1}}}}\n"
        "test: {noisy: m/noisy, clean: m/clean, metrics: [snr]}\nsystems: {own: }"
    )
    for files, models in (("4", 1), ("3", 2), ("3", 2)):
        cli("run", tmp_path / "a.yaml", "--out", tmp_path / "out")
        assert [row["files"] for row in results(tmp_path / "out")] == [files] * 2
        assert len(list(tmp_path.glob("out/own-*/model.safetensors"))) == models
        (tmp_path / "speech/speaker0/take.wav").unlink(missing_ok=True)


def test_values_from_the_environment_are_not_written(cli, corpora, tmp_path, monkeypatch):
    shutil.copytree(corpora, tmp_path / "hunter2-secret")
    monkeypatch.setenv("PLACE", "hunter2-secret")
    folder = f"{tmp_path}/${{oc.env:PLACE}}"
    (tmp_path / "a.yaml").write_text(
        f"root: {folder}\nnotes: ['from ${{root}}']\n"
        "train: {own: {model: nmf, speech: '${root}/speech', steps: 1}}\nsystems: {own: }\n"
        "test: {noisy: '${root}/noisy', clean: '${root}/clean', metrics: [snr]}"
    )
    arguments = "run", tmp_path / "a.yaml", "--out", tmp_path / "out"
    printed = cli(*arguments) + cli(*arguments, "test.clean=${root}/typo", status=2)
    assert "hunter2" not in printed and "${oc.env:PLACE}/typo" in printed
    for file in tmp_path.glob("out/*/*.*"):
        assert file.is_dir() or b"hunter2" not in file.read_bytes(), file


@pytest.mark.parametrize(
    "text",
    [
        "a: &a [*a]",
        "a: ${b}\nb: ${a}",
        "a0: &a0 [0]\n" + "".join(f"a{k + 1}: &a{k + 1} [*a{k}, *a{k}]\n" for k in range(40)),
    ],
)
def test_yaml_that_refers_to_itself_or_explodes(cli, corpora, tmp_path, text):
    (tmp_path / "a.yaml").write_text(text)
    assert "a.yaml" in cli("run", tmp_path / "a.yaml", "--out", tmp_path, status=2)
    model = "-m", tmp_path / "a.yaml"
    assert "a.yaml" in cli("enhance", corpora / "noisy", tmp_path / "out", *model, status=2)


def test_a_full_band_recipe(cli, tmp_path):
    save(tmp_path / "speech/a.wav", noise(2, 48000, level=0.1), 48000)
    save(tmp_path / "noise/hiss.wav", noise(4, 48000, seed=1), 48000)
    sources = f"speech: {tmp_path}/speech, noise: {tmp_path}/noise"
    (tmp_path / "a.yaml").write_text(
        f"mix: {{m: {{{sources}, snr_db: [10], sample_rate: 48000}}}}\n"
        "test: {noisy: m/noisy, clean: m/clean, metrics: [treble_snr]}\nsystems: {wiener: }"
    )
    cli("run", tmp_path / "a.yaml", "--out", tmp_path / "out")
    assert float(results(tmp_path / "out")[0]["treble_snr"]) == pytest.approx(10, abs=0.2)
