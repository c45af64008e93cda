"""PyTorch's DataLoader with two workers shuffles 1,500 JPEGs in a folder for each class."""
import os
from importlib import import_module
from pathlib import Path
from typing import Any, Iterator

from workloads.common import jpeg

CLASSES, PER_CLASS = 15, 100


class ImageFolder:
    """Reads as torchvision's class does, whose import alone would take longer than the epoch."""

    def __init__(self, root: Path) -> None:
        classes = sorted(entry.path for entry in os.scandir(root) if entry.is_dir())
        self.samples = [(os.path.join(directory, name), label)
                        for label, top in enumerate(classes)
                        for directory, _, names in sorted(os.walk(top, followlinks=True))
                        for name in sorted(names)]

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, label = self.samples[index]
        with open(path, "rb") as file:
            image = import_module("PIL.Image").open(file).convert("RGB")
        return import_module("numpy").array(image.crop((64, 64, 192, 192))), label


def make(root: Path) -> None:
    for number in range(CLASSES * PER_CLASS):
        directory = root / f"class_{number // PER_CLASS:02}"
        directory.mkdir(exist_ok=True)
        (directory / f"{number:05}.jpg").write_bytes(jpeg(number))


def run(root: Path) -> Iterator[bytes]:
    torch = import_module("torch")
    import_module("PIL.Image")  # A script imports it before its workers start.
    torch.manual_seed(1)
    for images, labels in torch.utils.data.DataLoader(ImageFolder(root), batch_size=32,
                                                      shuffle=True, num_workers=2):
        yield images.numpy().tobytes() + labels.numpy().tobytes()
