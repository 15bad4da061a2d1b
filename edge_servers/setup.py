"""What an edge's two processes share: its bundle, its models and its way to the controller."""

import hashlib
import logging
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import httpx

from edge_servers.detection import model as detectors
from edge_servers.detection.features import Floats
from flids_core.errors import FlidsError
from flids_core.learning.model_file import Model
from flids_core.schema import Frozen
from flids_core.site.bundles import Bundle
from flids_core.site.credentials import CONTROLLER_NAME
from flids_core.site.keys import EdgeKeys
from flids_core.site.settings import EdgeSettings, Settings, SwitchDescription, reach

log = logging.getLogger("flids")
LOG_FORMAT = "%(asctime)s %(message)s"
REPLY_SECONDS = 15


class EdgeSetup(Frozen):
    """How an edge was started: its folder, its first model and its way to the controller."""

    folder: Path
    model: Path | None = None
    """The model to begin from, if not the starter."""
    via: Path | None = None
    """A Unix socket that leads to the controller, as in the lab."""
    fork_server: Path | None = None
    """Where a process starts the trainer beside those of other edges, as in the lab."""
    repeatable: bool = False
    """For a lab only: whoever can repeat an edge's training can subtract it from a sum."""

    @cached_property
    def bundle(self) -> Bundle:
        return Bundle(self.folder)

    @cached_property
    def keys(self) -> EdgeKeys:
        return self.bundle.keys(EdgeKeys)

    @cached_property
    def site(self) -> Settings:
        return self.bundle.settings()

    @cached_property
    def switch(self) -> SwitchDescription | None:
        return self.bundle.switch()

    @property
    def own(self) -> EdgeSettings:
        if self.keys.name not in self.site.edges:
            raise FlidsError(f"Add [edges.{self.keys.name}] to {self.bundle.settings_file}.")
        return self.site.edges[self.keys.name].described(self.switch)

    @cached_property
    def start(self) -> Model:
        return detectors.load(self.model or detectors.STARTER)

    @cached_property
    def lineage(self) -> str:
        """Empty for the starter. What was learned from one model never replaces another."""
        return hashlib.sha256(self.start.weights.tobytes()).hexdigest()[:12] if self.model else ""

    @property
    def learned_file(self) -> Path:
        return self.folder / (f"model-{self.lineage}.flids" if self.lineage else "model.flids")

    def learned(self) -> Model | None:
        """The last model that this edge adopted. A damaged one comes again from the controller."""
        if not self.learned_file.exists():
            return None
        try:
            stored = detectors.load(self.learned_file)
        except FlidsError as error:
            log.error("Waiting for the controller's copy of the model, because: %s", error)
            return None
        own = {key: stored.metadata.get(key) for key in ("round", "rates")}
        metadata = {**self.start.metadata, **own}
        return replace(self.start, weights=self.migrated(stored.weights), metadata=metadata)

    def migrated(self, weights: Floats) -> Floats:
        """The starter gains features from release to release, and a site's model follows it."""
        return weights if self.model else detectors.widened(self.start.architecture, weights)

    def client(self) -> httpx.Client:
        controller = self.site.controller
        transport = httpx.HTTPTransport(
            verify=self.bundle.tls(server=False), uds=str(self.via) if self.via else None
        )
        return httpx.Client(
            base_url=httpx.URL(
                scheme="https", host=reach(controller.address), port=controller.edge_port
            ),
            transport=transport,
            timeout=REPLY_SECONDS,
            trust_env=False,
            event_hooks={"request": [_expect_the_controller]},
        )


def start_logging() -> None:
    logging.basicConfig(format=LOG_FORMAT)
    log.setLevel(logging.INFO)


def _expect_the_controller(request: httpx.Request) -> None:
    request.extensions["sni_hostname"] = CONTROLLER_NAME
