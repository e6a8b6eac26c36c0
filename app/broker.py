"""The Celery application on which the service wakes its workers.

A message is only a wake-up, acknowledged early: the lease in the database decides who runs a job.
With late acknowledgement, Redis would hand a long job to a second worker.
"""

import socket

from celery import Celery

from app.settings import EMBEDDED_BROKER

# Together these bound a publish to a frozen Redis at two seconds.
_QUICK_FAILURE = {"socket_timeout": 2, "socket_connect_timeout": 2, "max_retries": 0}
# A consumer only listens, so without probes it would never notice that Redis's host lost power.
_PROBES = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}
_LISTENING = {
    "socket_timeout": 10,
    "socket_connect_timeout": 5,
    "socket_keepalive": True,
    "socket_keepalive_options": {
        getattr(socket, name): value for name, value in _PROBES.items() if hasattr(socket, name)
    },
}


def celery_app(broker_url: str, *, publishing: bool = False) -> Celery:
    embedded = broker_url == EMBEDDED_BROKER
    url = f"{EMBEDDED_BROKER}localhost" if embedded else broker_url  # kombu warns without a host
    app = Celery("callshot", broker=url, set_as_current=False, fixups=[])
    options = _QUICK_FAILURE if publishing else _LISTENING
    app.conf.update(
        broker_transport_options={"polling_interval": 0.01} if embedded else options,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        task_ignore_result=True,
        task_publish_retry=False,
        # A queue has one consumer, so nobody is kept waiting by what it has fetched ahead.
        worker_prefetch_multiplier=0,
        worker_enable_prefetch_count_reduction=False,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
    )
    return app
