"""Reaching S3 as the AWS tools do: by the usual variables, profiles and endpoints."""

from __future__ import annotations

import functools
import os
import re
import threading
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from regionmatch.index.errors import UsageError

if TYPE_CHECKING:
    from obstore.store import S3Store

RETRIES = 5
RETRY_SECONDS = 15  # No attempt starts later than this after the first.
CONNECT_SECONDS = 5
SILENCE_SECONDS = 20  # A transfer may take any time, so long as it never stalls for this long.

_process = 0  # the one that first asked for a client
_lock = threading.Lock()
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


def bucket(name: str) -> S3Store:
    """The client for a bucket. Raises `UsageError` if its name or the AWS settings cannot be used."""
    global _process
    _process = _process or os.getpid()
    if _process != os.getpid():  # obstore's threads do not survive a fork, and a request would wait for them for ever.
        raise UsageError('S3 cannot be used in a fork of a process that used it; start processes with "spawn"')
    with _lock:
        return _bucket(name, tuple((key, os.environ[key]) for key in os.environ if key.startswith("AWS_")))


@functools.lru_cache(maxsize=64)
def _bucket(name: str, environment: tuple[tuple[str, str], ...]) -> S3Store:
    from obstore.store import S3Store

    if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
        raise UsageError(f"{name!r} is not a bucket's name; write s3://BUCKET/PREFIX")
    variables = {variable: value for variable, value in environment if value}
    try:
        config, provider = _settings(variables)
        options: Any = {
            "allow_http": config.get("endpoint", "").startswith("http://"),
            "connect_timeout": timedelta(seconds=CONNECT_SECONDS),
            "read_timeout": timedelta(seconds=SILENCE_SECONDS),
            "timeout": timedelta(hours=1),
        }
        if authorities := config.pop("ca_bundle", None):
            with open(os.path.expanduser(authorities), "rb") as file:
                options["root_certificate"] = file.read()
        retries: Any = {"max_retries": RETRIES, "retry_timeout": timedelta(seconds=RETRY_SECONDS)}
        return S3Store(name, client_options=options, retry_config=retries, credential_provider=provider, **config)
    except Exception as error:  # botocore's errors and obstore's share no base.
        raise UsageError(f"cannot use s3://{name}: {reason(error)}") from error


def _settings(variables: dict[str, str]) -> tuple[dict[str, Any], Any]:
    """The endpoint, region and certificates, and a provider of credentials unless the variables hold them."""
    config = {
        "endpoint": variables.get("AWS_ENDPOINT_URL_S3") or variables.get("AWS_ENDPOINT_URL"),
        "region": variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION"),
        "ca_bundle": variables.get("AWS_CA_BUNDLE"),
    }
    keyed = "AWS_ACCESS_KEY_ID" in variables and "AWS_SECRET_ACCESS_KEY" in variables
    settled = keyed or variables.get("AWS_SKIP_SIGNATURE", "").lower() in ("1", "true", "yes", "on")
    shared = os.path.exists(os.path.expanduser(variables.get("AWS_CONFIG_FILE", "~/.aws/config")))
    provider = None
    if not settled or (shared and not (config["endpoint"] and config["region"])):
        import boto3
        import botocore.session
        from obstore.auth.boto3 import Boto3CredentialProvider

        chosen = variables.get("AWS_DEFAULT_PROFILE") or variables.get("AWS_PROFILE")  # botocore looks up "" too
        core = botocore.session.Session({"profile": (None, None, chosen, None)})
        profile = core.get_scoped_config()
        services = core.full_config.get("services", {}).get(profile.get("services"), {})
        profile = profile | {"endpoint": services.get("s3", {}).get("endpoint_url") or profile.get("endpoint_url")}
        config = {name: value or profile.get(name) for name, value in config.items()}
        if not settled:
            if core.get_credentials() is None:
                raise ValueError(
                    "no AWS credentials; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
                    "or AWS_SKIP_SIGNATURE=true for a public bucket"
                )
            # botocore renews credentials ten minutes before they end, so none is kept for longer than that.
            provider = Boto3CredentialProvider(boto3.Session(botocore_session=core), ttl=timedelta(minutes=9))
            provider.config = {}
    endpoint = config["endpoint"]
    if endpoint and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./~%-]*)?", endpoint, re.ASCII):
        raise ValueError("the endpoint is not a URL such as https://s3.example.org:9000; check AWS_ENDPOINT_URL")
    # obstore reads the variables too, and takes an empty one, such as Compose passes on, for a setting.
    region = config["region"] = config["region"] or "us-east-1"
    if not endpoint and "" in (os.environ.get("AWS_ENDPOINT_URL"), os.environ.get("AWS_ENDPOINT_URL_S3")):
        endpoint = f"https://s3.{region}.amazonaws.com"
    config["endpoint"] = config["aws_endpoint_url_s3"] = endpoint and endpoint.rstrip("/")
    return {name: value for name, value in config.items() if value}, provider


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
