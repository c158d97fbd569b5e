"""Text and target encodings help where they should, and leak nothing."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, PredefinedSplit, TimeSeriesSplit

import scarecrow as sc
from scarecrow.estimators import TableClassifier, TableRegressor, table
from scarecrow.estimators.table import recipes, target_statistics
from scarecrow.tabular.text import Text, words_of

pytestmark = pytest.mark.filterwarnings("ignore::scarecrow.estimators.ColumnWarning")
Classifier = partial(TableClassifier, effort="low", random_state=0)
Regressor = partial(TableRegressor, effort="low", random_state=0)

# For each script: what joins its words, its word for "good", and others.
SCRIPTS = {
    "English": (" ", "good", "the tea was hot and my cup is on a table by our door today"),
    "Russian": (" ", "Хорошо", "чай был горячий и моя чашка стоит на столе возле нашей двери"),
    "Hindi": (" ", "अच्छा", "चाय गरम थी और मेरा प्याला मेज़ पर है दरवाज़े के पास"),
    "Arabic": (" ", "جيد", "كان الشاي ساخنا و كوبي على الطاولة عند باب بيتنا اليوم"),
    "Chinese": ("", "优秀", "茶 很 热 我的 杯子 在 桌子 上 门 旁边 今天 我们"),
    "Thai": ("", "ดีเยี่ยม", "ชา ร้อน และ ถ้วย ของ ฉัน อยู่ บน โต๊ะ ข้าง ประตู"),
}


def reviews(random, rows, script="English"):
    space, good, others = SCRIPTS[script]
    words, liked = (
        random.choice(others.split(), (rows, 12)).astype(object),
        random.random(rows) < 0.5,
    )
    words[np.flatnonzero(liked), random.integers(12, size=liked.sum())] = good
    return pd.DataFrame({"review": [*map(space.join, words)]}), liked


def requests(random, rows, levels=60):
    """Whether access is granted depends on the pair of role and resource, and on neither alone."""
    role, resource = random.integers(levels, size=(2, rows))
    granted = np.random.default_rng(1).random((levels, levels)) < 0.5
    x = "c" + pd.DataFrame({"role": role, "resource": resource}).astype(str)
    return x, granted[role, resource]


@pytest.fixture
def always_encoded(monkeypatch):
    monkeypatch.setattr(table.fitting, "is_better", lambda *_: True)
    monkeypatch.setattr(target_statistics, "_MIN_EVIDENCE", -np.inf)


@pytest.mark.parametrize("script", SCRIPTS)
def test_text_is_learned_in_any_script(script, random):
    x, y = reviews(random, 900, script)
    model = Classifier().fit(x[:600], y[:600])
    assert model.column_types_ == {"review": "text"}
    assert model.score(x[600:], y[600:]) > 0.97


def test_tf_idf_is_scikit_learns(random):
    texts = np.array([*reviews(random, 60)[0].review, "Good, GOOD; tea-cup!", ""], object)
    ours = Text.fit(texts)
    reference = TfidfVectorizer(
        tokenizer=words_of, token_pattern=None, ngram_range=(1, 2), min_df=2, sublinear_tf=True
    ).fit(texts)
    pairs = [
        " ".join(ours.words[at] for at in divmod(pair, len(ours.words))) for pair in ours.pairs
    ]
    order = [reference.vocabulary_[term] for term in (*ours.words, *pairs)]
    assert len(order) == len(reference.vocabulary_)
    found = sparse.csr_array(ours.tf_idf(texts), (len(texts), len(order))).toarray()
    assert_allclose(found, reference.transform(texts).toarray()[:, order], atol=1e-6)


def test_a_model_on_cuda_learns_its_text_on_the_cpu(cuda, random, monkeypatch):
    monkeypatch.setitem(
        recipes.EFFORTS, "low", recipes.Effort((recipes.Recipe("small", 16, 2, 1),))
    )
    x, y = reviews(random, 300)
    there, here = (Classifier(device=device, cv=2).fit(x, y) for device in (cuda, "cpu"))
    assert there.column_types_ == {"review": "text"}
    assert_allclose(there.predict_proba(x), here.predict_proba(x), atol=1e-3)


def test_word_order_counts_and_text_combines_with_numbers(random):
    x, good = reviews(random, 2500)
    negated, size = random.random(2500) < 0.5, random.normal(size=2500)
    x["review"] = np.where(negated, x.review.str.replace("good", "not good"), "not x " + x.review)
    x, y = x.assign(size=size), 3.0 * (good & ~negated) + size
    assert Regressor().fit(x[:2000], y[:2000]).score(x[2000:], y[2000:]) > 0.9


@pytest.mark.parametrize("cv", [TimeSeriesSplit(2), PredefinedSplit([-1] * 1200 + [0] * 300)])
def test_rows_that_no_fold_holds_out_have_their_text_too(cv, random):
    x, y = reviews(random, 1800)
    model = Classifier(cv=cv).fit(x[:1500], y[:1500])
    assert min(model.oof_scores_["accuracy"], model.score(x[1500:], y[1500:])) > 0.95


def test_text_with_several_classes_and_missing_cells(random):
    x, liked = reviews(random, 900)
    x.loc[::5, "review"] = None
    y = np.where(x.review.isna(), "silent", np.where(liked, "liked", "not"))
    model = Classifier().fit(x[:600], y[:600])
    assert model.score(x[600:], y[600:]) > 0.95
    assert model.predict({"review": [None, "", "good tea"]}).tolist() == [
        "silent",
        "silent",
        "liked",
    ]


def test_a_text_column_of_words_that_never_repeat_adds_nothing(random):
    x = {"note": [f"w{n}" for n in range(200)], "a": random.normal(size=200)}
    y = x["a"] + random.normal(0, 0.1, 200)
    assert Regressor(column_types={"note": "text"}).fit(x, y).score(x, y) > 0.95


def test_a_pair_of_categories_is_learned(random):
    x, y = requests(random, 14_000)
    model = Classifier().fit(x[:12_000], y[:12_000])
    assert {"role", "resource"} in map(set, model.schema_.target_encoding.pairs)
    assert roc_auc_score(y[12_000:], model.predict_proba(x[12_000:])[:, 1]) > 0.98


def test_the_folds_turn_down_an_encoding_that_misleads(random, monkeypatch):
    x, _ = requests(random, 3000)
    y, encode = (
        x.role.str[1:].astype(int) % 2 + random.normal(0, 0.1, 3000),
        target_statistics._inputs,
    )
    monkeypatch.setattr(
        target_statistics, "_inputs", lambda *given: random.normal(0, 30, encode(*given).shape)
    )
    assert Regressor().fit(x, y).schema_.target_encoding is None


@pytest.mark.parametrize("cv", [5, TimeSeriesSplit(3)])
@pytest.mark.parametrize("levels", [40, 1000])
def test_noise_scores_at_chance_out_of_fold(levels, cv, random, always_encoded):
    """One draw varies by 0.01, and choosing the epoch on the same rows adds 0.015 to any model."""
    x = requests(random, 4000, levels)[0].assign(review=reviews(random, 4000)[0].review)
    models = [Classifier(cv=cv).fit(x, random.random(4000) < 0.5) for _ in range(5)]
    assert all(len(model.schema_.learned) == 4 for model in models)
    assert np.mean([model.oof_scores_["roc_auc"] for model in models]) == pytest.approx(
        0.5, abs=0.03
    )


def test_a_network_that_can_memorise_each_pair_learns_nothing_of_noise(always_encoded):
    scores = []
    for random in map(np.random.default_rng, range(4)):
        model = Classifier().fit(requests(random, 4000, 40)[0], random.random(4000) < 0.5)
        scores.append(model.oof_scores_["roc_auc"])
    assert np.mean(scores) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("cv", [5, GroupKFold(4)])
def test_a_groups_rows_do_not_tell_on_each_other(cv, random, always_encoded):
    groups = random.permutation(np.arange(6000) // 4)
    x = requests(random, 1500, 300)[0].iloc[groups]
    x["review"] = reviews(random, 6000)[0].review.to_numpy() + [f" name{each}" for each in groups]
    model = Classifier(cv=cv).fit(x, (random.random(1500) < 0.5)[groups], groups=groups)
    assert len(model.schema_.learned) == 4
    assert model.oof_scores_["roc_auc"] == pytest.approx(0.5, abs=0.05)


def test_copies_of_a_text_do_not_tell_on_each_other(random):
    source = random.integers(1000, size=3000)
    x, y = reviews(random, 1000)[0].iloc[source], (random.random(1000) < 0.5)[source]
    assert Classifier().fit(x, y).oof_scores_["roc_auc"] == pytest.approx(0.5, abs=0.07)


def test_no_row_is_encoded_from_later_ones(random, always_encoded, monkeypatch):
    x, y = requests(random, 2000, 40)
    matrices, encode = [], table.fitting.with_target_encoding

    def recorded(*arguments):
        matrices.append((data := encode(*arguments)).x)
        return data

    monkeypatch.setattr(table.fitting, "with_target_encoding", recorded)
    for targets in (y, np.r_[y[:1000], random.permutation(y[1000:])]):
        Classifier(cv=TimeSeriesSplit(3)).fit(x, targets)
    assert_allclose(matrices[0][:1500], matrices[1][:1500], atol=1e-6)
    assert abs(matrices[0][1500:] - matrices[1][1500:]).max() > 0.1


def test_saved_pickled_and_in_any_form_they_predict_alike(random, tmp_path, always_encoded):
    x, y = requests(random, 1500, 400)
    x["review"] = reviews(random, 1500, "Russian")[0].review
    model = Classifier().fit(x[:1000], y[:1000])
    assert len(model.schema_.learned) == 4
    model.save(tmp_path / "model")
    expected = model.predict_proba(x)
    for other in (sc.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(other.predict_proba(x), expected)
    assert_array_equal(model.predict_proba(pl.DataFrame(x.to_dict("list"))), expected)
    assert_array_equal(model.predict_proba(pd.concat([x[:700], x[700:]])), expected)
    for row in (0, 1499):
        assert_allclose(model.predict_proba(x[row : row + 1])[0], expected[row], rtol=1e-12)
