"""The published data sets that `nirtrain fetch` knows."""

from dataclasses import dataclass
from pathlib import Path

from nirtrain.shell import quoted


@dataclass(frozen=True)
class Published:
    base_url: str
    kilobytes: int
    downloads: dict[str, str]
    """Each file's checksum. That of a plain `.gz` covers the unpacked bytes, as mirrors repack."""

    members: tuple[str, ...] = ()
    """The files to take out of a `.tar.gz` download."""

    @property
    def files(self) -> tuple[str, ...]:
        return self.members or tuple(self.downloads)


def _idx_files(*sums: str) -> dict[str, str]:
    names = [
        f"{split}-{kind}-ubyte.gz"
        for split in ("train", "t10k")
        for kind in ("images-idx3", "labels-idx1")
    ]
    return {name: f"sha256:{digest}" for name, digest in zip(names, sums, strict=True)}


PUBLISHED = {
    "mnist": Published(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        11_595,
        _idx_files(
            "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
            "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
            "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
            "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
        ),
    ),
    "fashion-mnist": Published(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        30_879,
        _idx_files(
            "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
            "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
            "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
            "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
        ),
    ),
    "cifar10": Published(
        "https://www.cs.toronto.edu/~kriz/",
        170_053,
        {"cifar-10-binary.tar.gz": "md5:c32a1d4ab5d03f1284b67883e8d87530"},
        (*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin"),
    ),
}


def fetch_command(path: Path) -> str | None:
    """Return the `nirtrain fetch` command that would write this file, if there is one."""
    names = [name for name, published in PUBLISHED.items() if path.name in published.files]
    if not names:
        return None
    name = "fashion-mnist" if "fashion" in path.parent.name.lower() and len(names) > 1 else names[0]
    if path.parent.resolve() == Path("data", name).resolve():
        return f"nirtrain fetch {name}"
    return f"nirtrain fetch {name} --out {quoted(path.parent)}"
