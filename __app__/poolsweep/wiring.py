"""The app, made from its settings. The Functions host and `poolsweep dev` both run this."""

import time
from functools import cache, cached_property, partial
from random import SystemRandom

from fastapi import FastAPI

from poolsweep.api.app import create_api
from poolsweep.blobs.connect import open_blobs
from poolsweep.cloud.azure.credential import azure_credential
from poolsweep.cloud.port import Cloud
from poolsweep.control.context import Context
from poolsweep.control.secrets.migration import EncryptSecrets
from poolsweep.control.sweep.executors import in_threads
from poolsweep.control.sweep.fleet import Tick, sweep_fleet
from poolsweep.control.sweep.instance import CheckInstanceSize
from poolsweep.control.sweep.outbox import drain_outboxes, open_outboxes
from poolsweep.control.sweep.retention import purge
from poolsweep.features.backup.feature import BACKUP
from poolsweep.features.caches.feature import CACHES
from poolsweep.features.containers.feature import CONTAINERS
from poolsweep.features.cron.feature import CRON
from poolsweep.features.files.feature import FILES
from poolsweep.features.github.feature import GITHUB
from poolsweep.features.monitoring.feature import MONITORING
from poolsweep.features.pipelines.feature import PIPELINES
from poolsweep.features.services.feature import SERVICES
from poolsweep.features.sessions.feature import SESSIONS
from poolsweep.features.shared.feature import SHARED
from poolsweep.features.webhooks.feature import WEBHOOKS
from poolsweep.settings import Settings
from poolsweep.store.connect import open_store

FEATURES = (
    SERVICES,
    GITHUB,
    CONTAINERS,
    FILES,
    CACHES,
    SHARED,
    PIPELINES,
    CRON,
    SESSIONS,
    BACKUP,
    WEBHOOKS,
    MONITORING,
)
"""All that the app has beyond its core. The simulators and the tests use the same list."""

READS_AT_ONCE = 100
JOBS_BEFORE = [*(job for feature in FEATURES for job in feature.jobs_before), open_outboxes]
JOBS_AFTER = [*(job for feature in FEATURES for job in feature.jobs_after), drain_outboxes, purge]


class Service:
    def __init__(self, settings: Settings) -> None:
        credential = cache(partial(azure_credential, settings))
        key = settings.key.get_secret_value()
        self.context = Context(
            store=open_store(settings.store.get_secret_value(), credential),
            blobs=open_blobs(
                settings.files.get_secret_value(), credential, app_url=settings.app_url, key=key
            ),
            settings=settings,
            clock=time.time,
            random=SystemRandom(),
            sleep=time.sleep,
            features=FEATURES,
            reads_at_once=READS_AT_ONCE,
        )
        partitions = [name for feature in FEATURES for name in feature.secret_partitions]
        self._encrypt_secrets = EncryptSecrets(partitions)
        self._check_instance_size = CheckInstanceSize()

    @cached_property
    def api(self) -> FastAPI:
        return create_api(self.context)

    def sweep(self) -> Tick:
        return sweep_fleet(
            self.context,
            self._cloud,
            probe=self._http_side_answers,
            executor=in_threads,
            before=JOBS_BEFORE,
            after=(*JOBS_AFTER, self._encrypt_secrets, self._check_instance_size),
        )

    @cached_property
    def _cloud(self) -> Cloud:
        # Here, so that an instance which only serves agents never imports the SDK.
        from poolsweep.cloud.azure.compute import AzureCloud

        return AzureCloud(self.context.settings)

    def _http_side_answers(self) -> bool:
        """Asks for something that needs the store, as a heartbeat does, and expects a refusal."""
        from http.client import HTTPConnection, HTTPException, HTTPSConnection
        from urllib.parse import urlsplit

        url = urlsplit(self.context.settings.app_url)
        connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
        # Long enough for the HTTP side's cold start.
        connection = connect(url.netloc, timeout=self.context.timing.lock_ttl / 4)
        try:
            headers = {"Authorization": "Bearer psn.probe.probe.probe"}
            connection.request(
                "GET", f"{url.path.rstrip('/')}/api/agents/commands", headers=headers
            )
            return connection.getresponse().status == 401
        except (OSError, HTTPException):
            return False
        finally:
            connection.close()
