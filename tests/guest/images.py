"""Builds images with buildah, which needs no daemon, on a base from debootstrap and no registry.

They are kept apart from the user's own, in ``CACHE``, so a second run builds only what changed.
"""

import os
import shutil
import ssl
import subprocess
from pathlib import Path

from tests.pages import ROOT

CACHE = Path("/var/cache/flids-images")
STORAGE = "--storage-driver=overlay", f"--root={CACHE}/storage", f"--runroot={CACHE}/run"
BASE = "localhost/debootstrap"
AUTHORITIES = "/etc/machine-authorities.pem"


def buildah(*words):
    command = ["buildah", *STORAGE, *map(str, words)]
    environment = os.environ | {"BUILDAH_ISOLATION": "chroot"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout.strip()


def build_base():
    """It stands in for debian:trixie-slim, and trusts the servers that this machine trusts."""
    if BASE in buildah("images"):
        return
    container = buildah("from", "scratch")
    root = Path(buildah("mount", container))
    subprocess.run(["debootstrap", "--variant=minbase", "trixie", root], check=True)
    shutil.rmtree(root / "var/cache/apt")
    (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
    (root / "usr/sbin/policy-rc.d").chmod(0o755)
    shutil.copy(ssl.get_default_verify_paths().cafile, root / AUTHORITIES.lstrip("/"))
    variables = (
        "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        *(f"{name}={AUTHORITIES}" for name in ("SSL_CERT_FILE", "PIP_CERT")),
    )
    buildah("config", *(f"--env={one}" for one in variables), container)
    buildah("commit", "--rm", container, BASE)


def build(name, recipe=None, start=BASE):
    recipe, image = recipe or ROOT / "docker" / f"{name}.Dockerfile", f"localhost/flids-{name}"
    buildah("build", "--layers", f"--from={start}", f"--file={recipe}", f"--tag={image}", ROOT)
    return image


def export(service, folder):
    """An archive for ``docker load``, which gives the image the name that Compose looks for."""
    archive = folder / f"{service}.tar"
    buildah("push", build(service), f"docker-archive:{archive}:flids-{service}:latest")
    return archive
