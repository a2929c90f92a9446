"""PCA and a classification tree on its scores, as one C function."""

from pathlib import Path

import mvgen

wines = mvgen.read_table(Path(__file__).parent / "data" / "wine.csv")
test = wines[::6]
train = wines.drop(test.index)

model = mvgen.Pipeline(mvgen.Standardize(), mvgen.PCA(explained=95), mvgen.Tree())
model.fit(train.drop(columns="cultivar"), train["cultivar"])
print(f"{model['pca'].n_components_} components explain 95% of the variance")
print(model.evaluate(test, test["cultivar"]))

code = mvgen.generate(model, "out/wine")
agreed = (code.compile().predict(test) == model.predict(test)).sum()
print(f"C and Python agree on {agreed} of {len(test)} held-out wines\n")
print(mvgen.verify(code, test))
