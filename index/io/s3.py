"""Reaching S3 as the AWS tools do: by the usual variables, profiles and endpoints."""

import functools
import os
import re
import threading
from datetime import timedelta
from typing import Any

from regionmatch.index.errors import UsageError

RETRIES = 5
RETRY_SECONDS = 15  # No attempt starts later than this after the first.
CONNECT_SECONDS = 5
SILENCE_SECONDS = 20  # A transfer may take any time, so long as it never stalls for this long.

_first_process = 0  # to ask for a client
_locks: dict[int, threading.Lock] = {}  # by process, since a fork may copy one that is held
_ADVICE = {
    "NoSuchBucket": "no such bucket; check its name, and AWS_ENDPOINT_URL",
    "InvalidAccessKeyId": "the access key is not known; check AWS_ACCESS_KEY_ID or AWS_PROFILE",
    "SignatureDoesNotMatch": "the secret key is wrong; check AWS_SECRET_ACCESS_KEY or AWS_PROFILE",
    "ExpiredToken": "the credentials have expired; renew them",
    "AuthorizationHeaderMalformed": "the bucket is in another region; set AWS_REGION",
    "redirect without LOCATION": "the bucket is in another region; set AWS_REGION",
    "InvalidObjectState": "the object is archived; restore it first",
    "403 Forbidden": "access denied; check the AWS credentials and what they may do",
    "404 Not Found": "no such object",
    "Connection refused": "the endpoint refuses connections; check AWS_ENDPOINT_URL",
    "ConnectionRefused": "the endpoint refuses connections; check AWS_ENDPOINT_URL",
    "dns error": "the endpoint's name is not known; check AWS_ENDPOINT_URL and the network",
    "InvalidCertificate": "the endpoint's certificate is not trusted; name its authority in AWS_CA_BUNDLE",
    "TimedOut": "the endpoint did not answer in time",
    "timed out": "the endpoint did not answer in time",
}


def split(url: str) -> tuple[str, str]:
    """The bucket and the path of an `s3://` URL. As in the AWS tools, `%`, `#` and `?` stand for themselves."""
    name, _, path = url.removeprefix("s3://").partition("/")
    return name, path


def bucket(name: str, *, any_key: bool = False) -> Any:
    """The client for a bucket. Raises `UsageError` if its name or the AWS settings cannot be used.

    It is obstore's, or else a `BotoBucket`, which only reads. That serves `any_key`, and a fork of a process that has
    used obstore, whose threads do not survive a fork: a request would wait for them for ever.
    """
    global _first_process
    process = os.getpid()
    _first_process = _first_process or process
    environment = tuple((key, value) for key in os.environ if key.startswith("AWS_") and (value := os.environ[key]))
    with _locks.setdefault(process, threading.Lock()):
        return _bucket(name, environment, any_key or process != _first_process, process)


@functools.lru_cache(maxsize=256)
def _bucket(name: str, environment: tuple[tuple[str, str], ...], boto: bool, process: int) -> Any:
    """A client for each process, since two that shared a connection would read each other's answers."""
    if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
        raise UsageError(f"{name!r} is not a bucket's name; write s3://BUCKET/PREFIX")
    try:
        return (_boto_bucket if boto else _obstore_bucket)(name, dict(environment))
    except Exception as error:  # botocore's errors and obstore's share no base.
        raise UsageError(f"cannot use s3://{name}: {reason(error)}") from error


def _obstore_bucket(name: str, variables: dict[str, str]) -> Any:
    from obstore.store import S3Store

    config, provider = _settings(variables), None
    config["aws_endpoint_url_s3"] = config["endpoint"]
    options: Any = {
        "allow_http": (config["endpoint"] or "").startswith("http://"),
        "connect_timeout": timedelta(seconds=CONNECT_SECONDS),
        "read_timeout": timedelta(seconds=SILENCE_SECONDS),
        "timeout": timedelta(hours=1),
    }
    if authorities := config.pop("ca_bundle"):
        with open(authorities, "rb") as file:
            options["root_certificate"] = file.read()
    if not _has_credentials(variables):
        from obstore.auth.boto3 import Boto3CredentialProvider

        # botocore renews credentials ten minutes before they end, so none is kept for longer than that.
        provider = Boto3CredentialProvider(_session(variables), ttl=timedelta(minutes=9))
        provider.config = {}
    retries: Any = {"max_retries": RETRIES, "retry_timeout": timedelta(seconds=RETRY_SECONDS)}
    given = {setting: value for setting, value in config.items() if value}
    return S3Store(name, client_options=options, retry_config=retries, credential_provider=provider, **given)


def _boto_bucket(name: str, variables: dict[str, str]) -> Any:
    from botocore import UNSIGNED
    from botocore.config import Config

    from regionmatch.index.io.botobucket import BotoBucket

    settings = _settings(variables)
    config = Config(
        connect_timeout=CONNECT_SECONDS,
        read_timeout=SILENCE_SECONDS,
        retries={"max_attempts": min(RETRIES, 2)},
        max_pool_connections=32,
        signature_version=UNSIGNED if _is_unsigned(variables) else None,
        s3={"addressing_style": "path"},
    )
    where = {"endpoint_url": settings["endpoint"], "region_name": settings["region"], "verify": settings["ca_bundle"]}
    return BotoBucket(_session(variables).client("s3", config=config, **where), name)


def _is_unsigned(variables: dict[str, str]) -> bool:
    return variables.get("AWS_SKIP_SIGNATURE", "").lower() in ("1", "true", "yes", "on")


def _has_credentials(variables: dict[str, str]) -> bool:
    """Whether the variables hold credentials, or say that none are needed."""
    return ("AWS_ACCESS_KEY_ID" in variables and "AWS_SECRET_ACCESS_KEY" in variables) or _is_unsigned(variables)


def _core(variables: dict[str, str]) -> Any:
    import botocore.session

    chosen = variables.get("AWS_DEFAULT_PROFILE") or variables.get("AWS_PROFILE")  # botocore looks up "" too
    return botocore.session.Session({"profile": (None, None, chosen, None)})


def _session(variables: dict[str, str]) -> Any:
    import boto3

    core = _core(variables)
    if not _has_credentials(variables) and core.get_credentials() is None:
        raise ValueError(
            "no AWS credentials; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
            "or AWS_SKIP_SIGNATURE=true for a public bucket"
        )
    return boto3.Session(botocore_session=core)


def _settings(variables: dict[str, str]) -> dict[str, Any]:
    """The endpoint, region and certificates, from the variables or else the profile."""
    config = {
        "endpoint": variables.get("AWS_ENDPOINT_URL_S3") or variables.get("AWS_ENDPOINT_URL"),
        "region": variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION"),
        "ca_bundle": variables.get("AWS_CA_BUNDLE"),
    }
    shared = os.path.exists(os.path.expanduser(variables.get("AWS_CONFIG_FILE", "~/.aws/config")))
    if not _has_credentials(variables) or (shared and not (config["endpoint"] and config["region"])):
        core = _core(variables)
        profile = core.get_scoped_config()
        services = core.full_config.get("services", {}).get(profile.get("services"), {})
        profile = profile | {"endpoint": services.get("s3", {}).get("endpoint_url") or profile.get("endpoint_url")}
        config = {name: value or profile.get(name) for name, value in config.items()}
    endpoint, region, authorities = config["endpoint"], config["region"] or "us-east-1", config["ca_bundle"]
    if endpoint and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./~%-]*)?", endpoint, re.ASCII):
        raise ValueError("the endpoint is not a URL such as https://s3.example.org:9000; check AWS_ENDPOINT_URL")
    # obstore reads the variables too, and takes an empty one, such as Compose passes on, for a setting.
    if not endpoint and "" in (os.environ.get("AWS_ENDPOINT_URL"), os.environ.get("AWS_ENDPOINT_URL_S3")):
        endpoint = f"https://s3.{region}.amazonaws.com"
    authorities = authorities and os.path.expanduser(authorities)
    return {"endpoint": endpoint and endpoint.rstrip("/"), "region": region, "ca_bundle": authorities}


def reason(error: BaseException) -> str:
    """One short line from an S3 client's error, without the request, its signature or the server's whole answer."""
    text = str(error)
    for sign, advice in _ADVICE.items():
        if sign in text:
            return advice
    if answer := re.search(r"<Code>(\w+)</Code>(?:\s*<Message>([^<\n]*))?", text):
        line = ": ".join(filter(None, answer.groups()))
    elif status := re.search(r"status code: (\d{3}[\w ]*)", text):
        line = f"the server answered {status[1].strip()}"
    elif "HTTP error" in text:
        line = "the connection to the endpoint failed; check AWS_ENDPOINT_URL, and whether it is http or https"
    else:
        line = re.sub(r"(?<=://)[^/\s]*@|\?\S+", "", text.strip().partition("\n")[0]) or type(error).__name__
    for name in ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        line = line.replace(os.environ.get(name) or "\0", "…")
    return line[:200]
