"""Fat in meat from near-infrared spectra, and a device that notices a spectrum it cannot trust."""

from pathlib import Path

import mvgen

table = mvgen.read_table(Path(__file__).parent / "data" / "tecator.csv")
X, fat = table.loc[:, "ch1":"ch100"], table["fat"]

model = mvgen.Pipeline(mvgen.SNV(), mvgen.SavGol(15, 2, deriv=1), mvgen.PLS(10))
print(mvgen.cross_validate(model, X[:172], fat[:172], cv=10))
model.fit(X[:172], fat[:172])
print(model.evaluate(X[172:], fat[172:]))

code = mvgen.generate(model, "out/fat")
print(mvgen.verify(code, X[172:]))

device = code.compile()
good = X.iloc[180].to_numpy()
faulty = good.copy()
faulty[40] += 0.05
for name, spectrum in {"good": good, "faulty": faulty}.items():
    verdict = "unlike the calibration" if device.diagnose(spectrum).outlier else "trusted"
    print(f"{name} spectrum: {device.predict(spectrum):.1f}% fat, {verdict}")
