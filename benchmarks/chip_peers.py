"""Other generators' C, through the instruction counter that measures mvgen's.

Each of `pca`, `pls`, `snv_chain` and `tree` fits scikit-learn's model and returns a `Work`;
`measure` runs one peer's code for it on a chip.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import emlearn
import m2cgen
import numpy as np
import onnx
import skl2onnx
from emx_onnx_cgen.compiler import Compiler, CompilerOptions
from scipy.signal import savgol_filter
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from mvgen.verification.emulators.calls import Calls, Outcome
from mvgen.verification.emulators.runner import run_on_chip
from tests.support import dataset

CHIPS = ("cortex-m4", "cortex-m0")
TOLERANCE = 1e-3  # of each output's spread: this only confirms that the right code was measured


@dataclass(frozen=True)
class Peer:
    """C that defines `int entry(const T *x, T *y)`. A classifier has no y: it returns a class."""

    source: str
    dtype: type


@dataclass(frozen=True)
class Work:
    X: np.ndarray
    expected: np.ndarray  # (n, outputs) values, or (n,) class indices
    peers: dict[str, Peer]
    fitted: object = None  # the scikit-learn model, where mvgen should convert that very one


def pca(X: np.ndarray, n_components: int = 12) -> Work:
    model = make_pipeline(StandardScaler(), PCA(n_components)).fit(X)
    return Work(X, model.transform(X), {"emx-onnx-cgen": _emx(_to_onnx(model))})


def pls(X: np.ndarray, y: np.ndarray, n_components: int = 10) -> Work:
    model = PLSRegression(n_components, scale=False).fit(X, y[:, None])
    # m2cgen has no PLS, so it gets the same coefficients as a linear regression.
    linear = LinearRegression()
    linear.coef_, linear.intercept_ = model.coef_[0], model.predict(np.zeros_like(X[:1])).item()
    entry = "int entry(double *x, double *y) { *y = score(x); return 0; }"
    peers = {"emx-onnx-cgen": _emx(_to_onnx(model)), "m2cgen": _m2cgen(linear, entry)}
    return Work(X, model.predict(X), peers, model)


def snv_chain(X: np.ndarray, y: np.ndarray, n_components: int = 10) -> Work:
    """SNV, SavGol(15, 2, deriv=1), PLS. No peer converts these, so the graph is written here."""
    p, window, half = X.shape[1], 15, 7
    snv = (X - X.mean(1, keepdims=True)) / X.std(1, ddof=1, keepdims=True)
    filtered = savgol_filter(snv, window, 2, deriv=1)
    model = PLSRegression(n_components, scale=False).fit(filtered, y[:, None])
    taps = savgol_filter(np.eye(window), window, 2, deriv=1)
    graph = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        chain (float[1, 1, {p}] x) => (float[1, 1, 1] y)
        <int64[1] first = {{0}}, int64[1] last = {{{p}}}, int64[1] axis = {{2}},
         int64[1] head_end = {{{window}}}, int64[1] tail_start = {{{p - window}}}> {{
            snv = LayerNormalization <epsilon = 0.0> (x, ddof)
            head = Slice(snv, first, head_end, axis)
            tail = Slice(snv, tail_start, last, axis)
            left = MatMul(head, left_taps)
            middle = Conv(snv, middle_taps)
            right = MatMul(tail, right_taps)
            filtered = Concat <axis = 2> (left, middle, right)
            product = MatMul(filtered, weights)
            y = Add(product, bias)
        }}""")
    tables = {
        "ddof": np.full(p, np.sqrt((p - 1) / p)),
        "left_taps": taps[:, :half],
        "middle_taps": taps[None, None, :, half],
        "right_taps": taps[:, half + 1 :],
        "weights": model.coef_.T,
        "bias": model.predict(np.zeros((1, p)))[0],
    }
    for name, table in tables.items():
        graph.graph.initializer.append(onnx.numpy_helper.from_array(table.astype("f4"), name))
    return Work(X, model.predict(filtered), {"emx-onnx-cgen": _emx(graph)})


def tree(X: np.ndarray, labels: np.ndarray, leaves: int = 550) -> Work:
    classes, indices = np.unique(labels, return_inverse=True)
    model = DecisionTreeClassifier(min_samples_split=10, max_leaf_nodes=leaves, random_state=0)
    model.fit(X, indices)
    inline = emlearn.convert(model, method="inline", dtype="float").save(name="tree")

    def emlearn_calling(function: str) -> Peer:
        entry = f"int entry(const float *x) {{ return {function}(x, {X.shape[1]}); }}"
        return Peer(f"{inline}\n{entry}\n", np.float32)

    m2cgen_entry = f"""int entry(double *x) {{
        double shares[{len(classes)}];
        int best = 0;
        score(x, shares);
        for (int i = 1; i < {len(classes)}; i++) if (shares[i] > shares[best]) best = i;
        return best;
    }}"""
    peers = {
        "emlearn": emlearn_calling("tree_predict"),
        # Its public function holds a vote, even among one tree. This is the private one beneath.
        "emlearn, bare tree": emlearn_calling("tree_tree_0"),
        "m2cgen": _m2cgen(model, m2cgen_entry),
    }
    return Work(X, model.predict(X), peers, model)


def _to_onnx(model: PLSRegression | PCA) -> onnx.ModelProto:
    """For exactly one row, so that every loop has a constant size."""
    row = skl2onnx.common.data_types.FloatTensorType([1, model.n_features_in_])
    options = {StandardScaler: {"div": "div"}}  # emx-onnx-cgen lacks the Scaler operator
    graph = skl2onnx.to_onnx(model, initial_types=[("x", row)], options=options)
    graph.graph.output[0].type.tensor_type.shape.dim[0].dim_value = 1
    return graph


def _emx(graph: onnx.ModelProto) -> Peer:
    entry = "int entry(const void *x, void *y) { model(x, y); return 0; }"
    no_heap = CompilerOptions(large_temp_threshold_bytes=2**20)
    return Peer(f"{Compiler(no_heap).compile(graph)}\n{entry}\n", np.float32)


def _m2cgen(model: object, entry: str) -> Peer:
    return Peer(f"{m2cgen.export_to_c(model)}\n{entry}\n", np.float64)


def measure(work: Work, peer: Peer, chip: str) -> Outcome:
    """Run the peer on every row of the work, and insist on scikit-learn's answers."""
    rows, is_classifier = work.X.astype(peer.dtype), work.expected.ndim == 1
    output_bytes = () if is_classifier else (work.expected.shape[1] * rows.itemsize,)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "peer.c")
        source.write_text(peer.source)
        (outcome,) = run_on_chip(
            chip, [source], [Calls("entry", rows, output_bytes)], "gnu"
        ).outcomes
    if is_classifier:
        # emlearn prints thresholds to six decimals, which may move a row that lies beside one.
        np.testing.assert_array_less(np.mean(outcome.status != work.expected), 0.002)
    else:
        errors = np.abs(outcome.outputs[0].view(peer.dtype) - work.expected)
        np.testing.assert_array_less(errors / work.expected.std(0), TOLERANCE)
    return outcome


def plant() -> np.ndarray:
    return dataset("tep_d00_train").to_numpy()


def gasoline() -> tuple[np.ndarray, np.ndarray]:
    table = dataset("gasoline")
    return table.drop(columns="octane").to_numpy(), table["octane"].to_numpy()


def credit_scores() -> tuple[np.ndarray, np.ndarray]:
    """Two principal components of the training companies, and their ratings."""
    table = dataset("credit_rating")[100:]
    scores = PCA(2).fit_transform(table.loc[:, "WC_TA":"Industry"].to_numpy())
    return scores, table["Rating"].to_numpy(str)


def works() -> dict[str, Work]:
    return {
        "Standardize + PCA 52 -> 12": pca(plant()),
        "PLS, 401 channels": pls(*gasoline()),
        "SNV + SavGol + PLS, 401 channels": snv_chain(*gasoline()),
        "Tree, 2 inputs": tree(*credit_scores()),
    }
