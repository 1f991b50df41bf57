import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image
from sklearn.model_selection import cross_val_score

from skda import DANNClassifier, datasets


@pytest.fixture
def root(tmp_path):
    for domain in ("amazon/images", "webcam"):
        for label, color in (("mug", "red"), ("pen", "blue")):
            directory = tmp_path / domain / label
            directory.mkdir(parents=True)
            for number in range(6):
                Image.new("RGB", (20 + number, 12), color).save(directory / f"{number}.PNG")
            (directory / "._0.png").write_text("a resource fork")
            (directory / "nested").mkdir()
            (directory / "5.PNG").rename(directory / "nested" / "5.PNG")
            (directory / "Thumbs.db").write_text("not an image")
    return tmp_path


def test_directories_are_listed_split_and_trained_on(root):
    images = datasets.load_image_folders(root, size=8)
    assert pd.crosstab(images.domain, images.y).to_dict() == {
        label: {"amazon": 6, "webcam": 6} for label in ("mug", "pen")
    }
    assert np.asarray(images.X).shape == images.X.shape == (24, 8, 8, 3)
    task = datasets.split_by_domain(images.X, images.y, images.domain, target="webcam")
    model = DANNClassifier(max_steps=30, batch_size=4, random_state=0)
    assert cross_val_score(model, task.X, task.y, params={"X_target": images.X}, cv=2).mean() == 1


def test_orientation_bit_depth_and_transparency_are_normalized(tmp_path):
    paths = [tmp_path / f"{name}.png" for name in ("rotated", "16_bit", "transparent")]
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3  # rotated by 180 degrees
    Image.fromarray(np.uint8([[255, 0], [0, 0]])).save(paths[0], exif=exif)
    Image.fromarray(np.full((2, 2), 2**15, np.uint16)).save(paths[1])
    Image.new("RGBA", (2, 2), (0, 0, 0, 0)).save(paths[2])
    rotated, high_depth, transparent = np.asarray(datasets.ImageFiles(paths, size=2))
    assert rotated[..., 0].tolist() == [[0, 0], [0, 255]]
    assert (high_depth == 128).all()
    assert (transparent == 255).all()


def test_directory_errors_name_their_cause(root):
    with pytest.raises(ValueError, match="lacks 'dslr'"):
        datasets.load_image_folders(root, domains=["dslr"])
    with pytest.raises(ValueError, match="must be in a class directory"):
        datasets.load_image_folders(root / "webcam")
    (root / "webcam" / "pen" / "broken.jpg").write_text("not an image")
    with pytest.raises(ValueError, match=r"broken\.jpg"):
        np.asarray(datasets.load_image_folders(root).X)
