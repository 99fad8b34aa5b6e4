"""What runs on the head beside Ray: it stops runs before the cluster ends, and can end an idle cluster."""

import time

from ray._raylet import GcsClient
from ray.exceptions import GetTimeoutError, RpcError
from ray.job_submission import JobSubmissionClient

from . import instances

GCS, DASHBOARD = "127.0.0.1:6379", "http://127.0.0.1:8265"
POLL_SECONDS = 20.0
_STOP_SECONDS = 150  # a little more than the RAY_JOB_STOP_WAIT_TIME_S of cluster.yaml


def has_a_driver(address: str = GCS) -> bool:
    """Whether any program is connected to Ray. If Ray does not answer, no run can be alive."""
    try:
        jobs = GcsClient(address).get_all_job_info(
            skip_submission_job_info_field=True, skip_is_running_tasks_field=True, timeout=60
        )
    except (RpcError, GetTimeoutError):
        return False
    return any(not job.is_dead and not job.config.ray_namespace.startswith("_ray_internal_") for job in jobs.values())


def end_when_idle(name: str, region: str, minutes: float) -> None:
    """End the whole cluster, this node too, once it has run nothing for that long."""
    busy_at = time.monotonic()
    while time.monotonic() - busy_at < 60 * minutes:
        time.sleep(POLL_SECONDS)
        if has_a_driver():
            busy_at = time.monotonic()
    instances.terminate(name, region)


def stop_runs(dashboard: str = DASHBOARD) -> None:
    """Stop every submitted job, and wait while each saves its last update."""
    client, deadline = JobSubmissionClient(dashboard), time.monotonic() + _STOP_SECONDS
    running = [job.submission_id for job in client.list_jobs() if job.submission_id and not job.status.is_terminal()]
    for job in running:
        print(f"Stopping {job}, with a checkpoint.", flush=True)
        client.stop_job(job)
    while time.monotonic() < deadline and not all(client.get_job_status(job).is_terminal() for job in running):
        time.sleep(1)
