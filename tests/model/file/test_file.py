import io
import json
import random
import zipfile
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import mvgen
from mvgen import LDA, PCA, PLS, SNV, InputError, Tree
from mvgen.model.file import write
from mvgen.model.file.migration import VERSION
from mvgen.model.file.read import from_bytes
from mvgen.steps.registry import known_steps, public_steps
from tests.model.samples import correlated, tecator
from tests.model.write_saved_models import SAVED, answers, example_models
from tests.pipelines import example_case


@cache
def examples():
    """Those of the saved files, and one for each step's own example."""
    cases = {name: example_case(name) for name in public_steps()}
    fitted = {name: (model.fit(X, y), X[:5]) for name, (model, X, y) in cases.items()}
    return example_models() | fitted


def unpack(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def pack(members, compression=zipfile.ZIP_STORED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def npy(array):
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


def edited(model, edit):
    """The model's file after `edit(description, members)`, with checksums that agree."""
    members = unpack(model.to_bytes())
    description = json.loads(members["model.json"])
    edit(description, members)
    return pack(members | {"model.json": json.dumps(description)})


@pytest.fixture(scope="module")
def tree():
    return Tree().fit(correlated(40, 3), np.arange(40) % 2)


def test_every_step_survives_a_round_trip():
    kinds = {type(step).__name__ for model, _ in examples().values() for step in model.steps}
    assert kinds == set(known_steps())
    for model, rows in examples().values():
        loaded = from_bytes(model.to_bytes())
        assert loaded.to_bytes() == model.to_bytes()
        assert repr(loaded) == repr(model)
        assert loaded.feature_names_in_ == model.feature_names_in_
        assert repr(loaded.validation_) == repr(model.validation_)
        for ours, theirs in zip(loaded.steps, model.steps, strict=True):
            assert type(ours) is type(theirs)
            assert all(hasattr(ours, name) for name in vars(theirs) if name.endswith("_"))
        for name, expected in answers(model, rows).items():
            np.testing.assert_allclose(
                answers(loaded, rows)[name], expected, rtol=1e-10, atol=1e-12
            )


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_files_of_every_version_still_give_their_answers(version):
    kinds = set()
    for path in (SAVED / f"version{version}").glob("*.mvgen"):
        model, expected = mvgen.load(path), dict(np.load(path.with_suffix(".npz")))
        actual = answers(model, expected.pop("rows"))
        assert actual.keys() == expected.keys()
        for name, values in expected.items():
            np.testing.assert_allclose(
                actual[name], values, rtol=1e-8, atol=1e-10, err_msg=path.name
            )
        kinds |= {type(step).__name__ for step in model.steps}
    assert len(kinds) == 20  # every step that there was when these versions were written


def test_a_file_of_version_1_keeps_its_classical_limits_until_it_is_given_rows():
    model = mvgen.load(SAVED / "version1" / "calibration.mvgen")
    X = tecator()[0].iloc[:, ::8]
    for same in from_bytes(model.to_bytes()), mvgen.convert(model, sample=X):
        assert (same.limits, same.limits_) == ("classical", model.limits_)
    upgraded = mvgen.convert(model.set_params(limits="validated"), sample=X)
    assert upgraded.limit_kinds_ == ("validated", "validated")
    assert upgraded.limits_ == pytest.approx(examples()["calibration"][0].limits_, rel=0.1)


@pytest.mark.parametrize("table", [np.ones((2, 5)), np.full((2, 63), np.nan), -np.ones((2, 63))])
def test_a_damaged_table_of_limits_is_refused(table):
    def replace_table(description, members):
        members[description["steps"][0]["fitted"]["limit_table_"]["array"]] = npy(table)

    with pytest.raises(InputError, match="cannot come from a fit"):
        from_bytes(edited(PCA(2).fit(correlated(30, 5)), replace_table))


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["07", "007", "温度\n*/"]),
        np.array(["NA", " ", "a\0"], dtype=object),
        np.array([1, 2, 2**70], dtype=object),
        np.array([-1, 0, 5], dtype=np.int8),
        np.array([0, 1, 2**63], dtype=np.uint64),
        np.array([0.1, 1, 2], dtype=np.float32),
        np.array([True, False]),
    ],
)
def test_labels_keep_their_type(classes):
    x = np.arange(len(classes))
    labels = from_bytes(Tree(min_parent_size=2).fit(x, classes).to_bytes()).predict(x)
    assert labels.dtype == classes.dtype and labels.tolist() == classes.tolist()


def test_the_file_holds_no_training_row():
    X = correlated(30, 5)
    y, weights = X[:, 0] ** 2, np.linspace(1.01, 2, 30)
    model = mvgen.Pipeline(PCA(3, weights=weights), PLS(2, cv=[(range(20), range(20, 30))]))
    content = model.fit(X, y).with_validation(model.evaluate(X, y)).to_bytes()
    for private in (X, model.transform(X), y[:, None], weights[:, None]):
        assert not any(row.tobytes() in content for row in private)


def test_save_replaces_only_model_files(tmp_path, tree):
    path = tmp_path / "new" / "model.mvgen"
    tree.save(path)
    path.write_bytes(path.read_bytes()[:500])
    tree.save(str(path))
    assert mvgen.load(path).to_bytes() == tree.to_bytes()
    for other in (b"a,b\n1,2\n", pack({"model.json": '{"format": "keras"}'})):
        path.write_bytes(other)
        with pytest.raises(InputError, match="not an mvgen model file"):
            tree.save(path)
        with pytest.raises(InputError, match="not an mvgen model file"):
            mvgen.load(path)
        assert path.read_bytes() == other
    with pytest.raises(InputError, match="not an mvgen model file"):
        tree.save(tmp_path)
    with pytest.raises(InputError, match="does not exist"):
        mvgen.load(tmp_path / "absent.mvgen")


def test_what_cannot_be_saved(tmp_path):
    class Mine(SNV):
        pass

    with pytest.raises(InputError, match="Mine is not one of mvgen's own steps"):
        Mine().fit(correlated(5, 3)).save(tmp_path / "model")
    with pytest.raises(InputError, match="SNV is not one of mvgen's own steps"):
        type("SNV", (SNV,), {})().fit(correlated(5, 3)).save(tmp_path / "model")
    with pytest.raises(mvgen.NotFittedError):
        LDA().save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_truncated_file(tree):
    content = tree.to_bytes()
    for length in range(2, len(content), 37):
        with pytest.raises(InputError, match="truncated"):
            from_bytes(content[:length])


def test_a_newer_file(tree):
    newer = VERSION + 1
    with pytest.raises(InputError, match=f"version {newer}, which is newer"):
        from_bytes(edited(tree, lambda description, _: description.update(version=newer)))
    with pytest.raises(InputError, match="does not know, 'Wavelet'"):
        from_bytes(
            edited(tree, lambda description, _: description["steps"][0].update(kind="Wavelet"))
        )


def test_a_file_too_large_once_unpacked(tree, monkeypatch):
    members = unpack(tree.to_bytes())
    assert from_bytes(pack(members, zipfile.ZIP_DEFLATED)).to_bytes() == tree.to_bytes()
    monkeypatch.setattr(write, "MAX_MODEL_BYTES", 10**6)
    with pytest.raises(InputError, match="too large"):
        from_bytes(pack(members | {"arrays/0.npy": bytes(10**6)}, zipfile.ZIP_DEFLATED))
    wide = pd.DataFrame(correlated(3, 3_000))
    with pytest.raises(InputError, match="too large"):
        SNV().fit(wide).to_bytes()


@pytest.mark.parametrize(
    ("field", "change", "cause"),
    [
        ("left", lambda left: npy(left * 0), "do not form trees"),
        ("right", lambda right: npy(right + 1000), "do not form trees"),
        ("feature", lambda feature: npy(np.where(feature < 0, -1, 3)), "out of range"),
        ("cut", lambda cut: npy(cut[1:]), "differ in shape"),
        ("cut", lambda cut: npy(cut.astype(object)), "not a plain array"),
        (
            "cut",
            lambda cut: npy(cut).replace(b",), }" + b" " * 12, b"0" * 12 + b",), }"),
            "reshape",
        ),
    ],
)
def test_inconsistent_arrays(tree, field, change, cause):
    def edit(description, members):
        name = description["steps"][0]["fitted"]["nodes_"]["Nodes"][field]["array"]
        members[name] = change(getattr(tree.nodes_, field))

    with pytest.raises(InputError, match=cause):
        from_bytes(edited(tree, edit))


JUNK = [None, True, -1, 0, 2, 10**30, 0.5, "", "x", [], [[1]], {}, {"float": "nan"}, {"tuple": []}]


def slots(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    return [slot for key in keys for slot in [(value, key), *slots(value[key])]]


def damage(content, chance):
    if chance.random() < 0.2:
        content = bytearray(content)
        for _ in range(3):
            content[-chance.randrange(chance.choice([600, len(content)]))] = chance.randrange(256)
        return bytes(content)
    members = unpack(content)
    description = json.loads(members.pop("model.json"))
    name = chance.choice(list(members))
    if chance.random() < 0.1:
        changed = bytearray(members[name])
        changed[chance.randrange(128)] = chance.choice(b"(){}',:0129<>fUiO\n\0 ")
        members[name] = bytes(changed)
    elif chance.random() < 0.4:
        array = np.load(io.BytesIO(members[name]))
        numbers = array if array.dtype.kind in "if" else np.zeros(3)
        shapes = [array[1:], array[:0], array[None], array.T, array.astype(str)]
        values = [
            -numbers,
            np.zeros_like(numbers),
            numbers + np.nan,
            numbers + np.inf,
            numbers + 1e300,
        ]
        members[name] = npy(chance.choice(shapes + values).copy())
    else:
        holder, key = chance.choice(slots(description))
        holder[key] = chance.choice([*JUNK, {"array": name}])
    return pack({"model.json": json.dumps(description), **members})


def test_a_damaged_file_is_refused_or_works():
    chance, refused = random.Random(0), 0
    contents = [model.to_bytes() for model, _ in examples().values()]
    for _ in range(1_500):
        try:
            model = from_bytes(damage(chance.choice(contents), chance))
        except InputError:
            refused += 1
            continue
        answers(
            model, np.vstack([model.profile_.probes[:2], np.full(model.n_features_in_, np.nan)])
        )
        assert_array_equal(from_bytes(model.to_bytes()).error_, model.error_)
        assert model.describe() and model._repr_html_()
    assert 1_000 < refused < 1_500
