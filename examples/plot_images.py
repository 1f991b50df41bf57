"""
Adaptation on images
====================

The source is grayscale digits, and the target is blended with photographs, as in MNIST-M. Neither
needs preprocessing. Wrong predictions are red.
"""

import matplotlib.pyplot as plt

from skda import DANNClassifier, SourceOnlyClassifier
from skda.datasets import blend_with_photographs, make_corrupted_digits

task = make_corrupted_digits(strength=0, random_state=0)
X_target = blend_with_photographs(task.X_target, random_state=0)
params = {"max_steps": 300, "batch_size": 32, "random_state": 0}
models = {
    "Source only": SourceOnlyClassifier(**params),
    "DANN": DANNClassifier(**params),
}

figure = plt.figure(figsize=(10, 3), layout="constrained")
for subfigure, (name, model) in zip(figure.subfigures(2), models.items(), strict=True):
    y_pred = model.fit(task.X, task.y, X_target=X_target).predict(X_target)
    is_correct = y_pred == task.y_true
    subfigure.suptitle(f"{name}: {is_correct.mean():.0%} on the target")
    for index, ax in enumerate(subfigure.subplots(1, 12)):
        ax.imshow(X_target[index])
        ax.set_title(y_pred[index], color="black" if is_correct[index] else "red")
        ax.axis("off")
plt.show()
