"""Whether wandb logs online, offline or not at all."""

import logging
import os
import ssl
from urllib.error import HTTPError
from urllib.request import urlopen

from seqlab.errors import InputError, brief

log = logging.getLogger(__name__)

CONNECT_SECONDS = 5  # wandb itself would try for 90, and then end the job
SYNC_LATER = "`wandb sync` uploads the run later."


def is_disabled(mode: str | None) -> bool:
    return (mode or os.environ.get("WANDB_MODE")) == "disabled"


def is_offline(wanted: bool | None) -> bool:
    """`wanted` is the setting `offline`. If it is None, online needs a login and a network."""
    import wandb  # slow, and most runs do without

    if wanted or os.environ.get("WANDB_MODE") in ("offline", "dryrun"):
        return True
    if not wandb.login(prompt=False, verify=False):
        if wanted is not None:
            raise InputError(
                "offline=false needs a login: run `wandb login`, or set WANDB_API_KEY."
            )
        log.info("No wandb login, so logging offline. %s", SYNC_LATER)
        return True
    settings = wandb.setup().settings
    if settings.mode in ("offline", "dryrun"):  # after the command `wandb offline`
        return True
    if obstacle := _obstacle(settings.base_url):
        tell_of_no_network(obstacle, wanted)
    return bool(obstacle)


def tell_of_no_network(cause: str, wanted: bool | None) -> None:
    if wanted is not None:
        raise InputError(
            f"offline=false, but wandb's server cannot be used ({cause}): set "
            "logger.wandb.offline=null to log offline in that case."
        )
    log.warning("wandb's server cannot be used (%s), so logging offline. %s", cause, SYNC_LATER)


def _obstacle(address: str) -> str | None:
    """Any answer shows that there is a way to the server, even a refusal."""
    try:
        urlopen(address, timeout=CONNECT_SECONDS).close()
    except OSError as error:
        cause = getattr(error, "reason", error)
        if not isinstance(error, HTTPError) and not isinstance(cause, ssl.SSLError):
            return brief(error)
    return None
