"""Under Wine, every Python process imports this first, as `sitecustomize`."""

import _winapi
import errno
import os

PRIVILEGE_NOT_HELD = 1314


def refuse_symlink(*_: object, **__: object) -> None:
    raise OSError(errno.EINVAL, "A required privilege is not held", None, PRIVILEGE_NOT_HELD)


# Wine reports success and makes no link. Windows refuses an ordinary user.
os.symlink = refuse_symlink

# `shutil` works without this function, in which Wine aborts.
vars(_winapi).pop("CopyFile2", None)
