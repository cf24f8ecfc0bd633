"""A boto3 client with the settings of the AWS tools, and its failures as `OSError`s of one line."""

import base64
import errno
import functools
import hashlib
import os
import random
import re
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any

from botocore import UNSIGNED, exceptions
from botocore.config import Config
from botocore.loaders import create_loader
from botocore.session import Session

ATTEMPTS = 4
CONNECT_SECONDS = 5
SILENCE_SECONDS = 20
"""A transfer may take any time, but one that stalls for this long is tried again."""

_SMALL_BODY = 1 << 16  # Bytes. A service that refuses such a body still takes it all in, so its answer is not lost.
_SKEWED, _SKEW_SECONDS = "RequestTimeTooSkewed", 900
_NUMBERS = {403: errno.EACCES, 404: errno.ENOENT, 409: errno.EEXIST, 412: errno.EEXIST}
_ADVICE = {  # By the service's code. An answer without a body has its status for a code.
    "NoSuchBucket": "no such bucket; check its name, and AWS_ENDPOINT_URL",
    "InvalidAccessKeyId": "the access key is not known; check AWS_ACCESS_KEY_ID or AWS_PROFILE",
    "SignatureDoesNotMatch": "the secret key is wrong; check AWS_SECRET_ACCESS_KEY or AWS_PROFILE",
    "ExpiredToken": "the credentials have expired; renew them",
    _SKEWED: "this machine's clock is over 15 minutes from the S3 service's; set the clock, and run again",
    "InvalidObjectState": "the object is archived; restore it first",
    **dict.fromkeys(["AuthorizationHeaderMalformed", "301"], "the bucket is in another region; set AWS_REGION"),
    **dict.fromkeys(["AccessDenied", "403"], "access denied; check the AWS credentials and what they may do"),
    **dict.fromkeys(["NoSuchKey", "404"], "no such object"),
}
_CAUSES = {  # By the first of these types that is among a failure's causes.
    ConnectionRefusedError: "the endpoint refuses connections; check AWS_ENDPOINT_URL",
    socket.gaierror: "the endpoint's name is not known; check AWS_ENDPOINT_URL and the network",
    TimeoutError: "the endpoint did not answer in time",
    exceptions.SSLError: "TLS failed; check AWS_ENDPOINT_URL, and name a private authority in AWS_CA_BUNDLE",
    exceptions.ConnectionError: "the endpoint cannot be reached; check AWS_ENDPOINT_URL, and any proxy",
    exceptions.HTTPClientError: "the connection failed; check AWS_ENDPOINT_URL, and whether it is http or https",
    exceptions.ConfigParseError: "an AWS config or credentials file cannot be parsed",
    exceptions.CredentialRetrievalError: "the profile's credentials could not be fetched; try it with the AWS tools",
    exceptions.NoCredentialsError: "no AWS credentials; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and "
    "AWS_SECRET_ACCESS_KEY, or AWS_SKIP_SIGNATURE=true for a public bucket",
}
_BAD_ENDPOINT = "the endpoint is not a URL such as https://s3.example.org:9000; check AWS_ENDPOINT_URL"
_loader = functools.cache(create_loader)  # All sessions share one, so that botocore's description of S3 is read once.


class NoSuchKeyError(FileNotFoundError):
    """The service itself said that a key is absent. A lost bucket, and many a proxy, answer 404 too."""


def service_time(headers: Any) -> float | None:
    """The time that an answer gives, which is rounded down to a second."""
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["date"]).timestamp()
    return None


def refusal(code: str, status: int = 0) -> OSError:
    """The error for an answer of the service. Its own message is left out, since that may repeat credentials."""
    kind = NoSuchKeyError if code == "NoSuchKey" else OSError
    return kind(_NUMBERS.get(status, errno.EIO), _ADVICE.get(code) or f"the server answered {code or status}"[:80])


def reason(error: BaseException) -> str:
    """One line for a failure that is not an answer of the service."""
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    known = (advice for kind, advice in _CAUSES.items() if any(isinstance(cause, kind) for cause in causes))
    return next(known, str(error).partition("\n")[0][:200])


@contextmanager
def failures() -> Iterator[None]:
    """Raise boto3's errors as `OSError`. They are not chained, since their text may hold credentials."""
    try:
        yield
    except exceptions.ClientError as error:
        code, status = error.response["Error"].get("Code", ""), error.response["ResponseMetadata"]["HTTPStatusCode"]
        now = service_time(error.response["ResponseMetadata"].get("HTTPHeaders", {}))
        skewed = code == "403" and now and abs(now - time.time()) > _SKEW_SECONDS  # A refused HEAD gives no cause.
        raise (refusal(_SKEWED) if skewed or code == _SKEWED else refusal(code, status)) from None
    except exceptions.BotoCoreError as error:
        raise OSError(errno.EIO, reason(error)) from None


def new_session() -> Any:
    """A session in which AWS_REGION counts, and an empty variable, such as Compose passes on, does not."""

    def setting(name: str, *variables: str, default: object = None) -> tuple[Any, ...]:
        return name, [variable for variable in variables if os.environ.get(variable)], default, None

    settings = [
        setting("region", "AWS_REGION", "AWS_DEFAULT_REGION", default="us-east-1"),
        setting("ca_bundle", "AWS_CA_BUNDLE"),
        setting("retry_mode", "AWS_RETRY_MODE", default="standard"),
        setting("max_attempts", "AWS_MAX_ATTEMPTS", default=ATTEMPTS),
        # Many services other than AWS refuse boto3's checksums, and a store's files carry their own.
        setting("request_checksum_calculation", "AWS_REQUEST_CHECKSUM_CALCULATION", default="when_required"),
    ]
    profile = None, *setting("profile", "AWS_DEFAULT_PROFILE", "AWS_PROFILE")[1:]
    session = Session({"profile": profile} | {it[0]: it for it in settings})
    session.register_component("data_loader", _loader(session.get_config_variable("data_path")))
    return session


def authorities(session: Any) -> str | None:
    """The file of certificate authorities that the user named."""
    return os.path.expanduser(session.get_config_variable("ca_bundle") or "") or None


def is_unsigned() -> bool:
    return os.environ.get("AWS_SKIP_SIGNATURE", "").lower() in ("1", "true", "yes", "on")


def _wait_if_throttled(response: Any, attempts: int, **_: Any) -> float | None:
    """R2 answers 429 to a second write to one key within a second. botocore does not try that status again."""
    return 1 + random.random() if response and response[0].status_code == 429 and attempts < ATTEMPTS else None


def _add_md5(params: dict[str, Any], **_: Any) -> None:
    """Many services other than AWS refuse to delete a batch without this header, which botocore no longer sends."""
    digest = hashlib.md5(params["body"], usedforsecurity=False).digest()
    params["headers"]["Content-MD5"] = base64.b64encode(digest).decode()


def _send_at_once(request: Any, **_: Any) -> None:
    """botocore asks leave to send each body, which doubles the round trips for a shard's many small files."""
    if int(request.headers.get("Content-Length", 0)) <= _SMALL_BODY:
        request.headers.pop("Expect", None)


def new_client(session: Any, connect_seconds: float) -> Any:
    """Raises `ValueError` or one of botocore's errors if the settings cannot be used."""
    if not re.fullmatch(r"[1-9]\d*", attempts := str(session.get_config_variable("max_attempts"))):
        raise ValueError("AWS_MAX_ATTEMPTS, or the profile's max_attempts, must be a whole number from 1 up")
    for name in "AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN":  # Python's own error would show the value.
        if not os.environ.get(name, "").isprintable():
            raise ValueError(f"{name} holds a line break or another control character; remove it")
    config = Config(
        connect_timeout=connect_seconds,
        read_timeout=SILENCE_SECONDS,
        retries={"total_max_attempts": int(attempts)},
        max_pool_connections=32,
        signature_version=UNSIGNED if is_unsigned() else None,
    )
    if not is_unsigned() and session.get_credentials() is None:
        raise exceptions.NoCredentialsError
    try:
        client = session.create_client("s3", config=config, verify=authorities(session))
    except exceptions.BotoCoreError:
        raise
    except ValueError:
        raise ValueError(_BAD_ENDPOINT) from None
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./~%-]*)?", client.meta.endpoint_url, re.ASCII):
        raise ValueError(_BAD_ENDPOINT)
    client.meta.events.register("needs-retry.s3", _wait_if_throttled)
    client.meta.events.register("before-call.s3.DeleteObjects", _add_md5)
    client.meta.events.register("before-send.s3.PutObject", _send_at_once)
    return client
