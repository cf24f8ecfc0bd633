"""`PUT` and `DELETE /api/images/ID`: adding, replacing and removing uploads."""

import asyncio
import json
from concurrent.futures import Future
from typing import Any
from urllib.parse import unquote

from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from regionmatch.index.errors import UsageError
from regionmatch.jobs.live import Change, Published, Publisher, checked_id, prepared
from regionmatch.service.access import Access
from regionmatch.service.bodies import check_pixels, form_parts, is_form
from regionmatch.service.budgets import Ticket
from regionmatch.service.description import FILE, Operation, image_bodies
from regionmatch.service.queries import Queries, client_of
from regionmatch.service.replies import Json, refusal_for
from regionmatch.service.shapes import VersionJson
from regionmatch.service.versions import Versions

PATH = "/api/images/{id:path}"
_MOST_JSON_BYTES = 2**18
_PARTS = {
    "attributes": {"type": "string", "description": "The image's attributes, as a JSON object."},
    "vector": {"type": "string", "description": "Its vector as a JSON list, if the store's came from a column."},
}


class PublishedJson(VersionJson):
    id: str
    key: str = Field(description="Where the image is saved; after a DELETE, where it was.")
    existed: bool = Field(description="Whether there was an upload with this id before.")


def _id_of(request: Request) -> str:
    """The id as it was sent. The server's own decoding would change a byte that is not UTF-8."""
    if request.scope["query_string"]:
        raise UsageError("this takes no parameters; send attributes in a form, and write an id's `?` as %3F")
    path = unquote(request.scope["raw_path"], errors="surrogateescape")
    return checked_id(path.removeprefix(PATH.partition("{")[0]))


def _json(parts: dict[str, bytes], name: str, kind: type, example: str) -> Any:
    if not parts.get(name):
        return None
    if len(parts[name]) > _MOST_JSON_BYTES:
        raise HTTPException(413, f"the form's {name} is past the limit of {_MOST_JSON_BYTES // 1024} KiB")
    try:
        if isinstance(value := json.loads(parts[name]), kind):
            return value
    except (ValueError, RecursionError):
        pass
    raise UsageError(f"the form's {name} must be JSON such as {example}")


class Changes:
    """The two routes. They share the searches' budgets, and without a `publisher` they refuse everything."""

    def __init__(self, publisher: Publisher | None, versions: Versions, queries: Queries, access: Access) -> None:
        self._publisher, self._versions, self._queries, self._access = publisher, versions, queries, access

    def operations(self) -> list[Operation]:
        body = {"required": True, "content": image_bodies({"image": FILE} | _PARTS)}
        return [
            Operation("PUT", PATH, self.put_image, PublishedJson, body=body),
            Operation("DELETE", PATH, self.delete_image, PublishedJson),
        ]

    async def put_image(self, request: Request) -> Response:
        """Add an image, or replace the upload with this id. It needs `serve --uploads`, and the token."""
        return await self._serve(request)

    async def delete_image(self, request: Request) -> Response:
        """Remove an upload, and delete its file. It needs `serve --uploads`, and the token."""
        return await self._serve(request)

    async def _serve(self, request: Request) -> Response:
        if not (publisher := self._publisher):
            raise HTTPException(405, "this service only reads; start it with a folder for uploads", {"Allow": ""})
        if not self._access.has_token(dict(request.scope["headers"])):  # A browser's cookie lets it only look.
            return self._access.challenge(page=False)
        ticket, id = Ticket(client_of(request)), _id_of(request)
        try:
            with ticket:
                putting = request.method == "PUT"
                outcome = await self._put(request, ticket, publisher, id) if putting else publisher.submit(Change(id))
                if isinstance(outcome, Response):
                    return outcome
                ticket.running = True  # From here on, refusing it would not undo it.
                written = await asyncio.wrap_future(outcome)
        except Exception as error:
            return refusal_for(error)
        finally:
            self._queries.receiver.release(ticket)
        served = self._versions.served
        version = served.status.version if served.status else written.version
        return Json(written._asdict() | {"version": version, "edition": served.edition})

    async def _put(
        self, request: Request, ticket: Ticket, publisher: Publisher, id: str
    ) -> Future[Published] | Response:
        """Encode a request's upload on a worker's thread, and submit it. Or give the answer that refuses it."""
        body, made = await self._queries.receiver.read(request, ticket), []
        content_type = request.headers.get("content-type", "")

        def work() -> Response:
            parts = form_parts(body, content_type, list(_PARTS)) if is_form(content_type) else {"image": body}
            if not parts["image"]:
                raise UsageError("send an image as the request's body, or as a form's part named image")
            attributes = _json(parts, "attributes", dict, '{"gender": "Men", "year": 2012}')
            vector = _json(parts, "vector", list, "[0.12, -0.5, 0.3]")
            check_pixels(parts["image"], whole=True)
            made.append(publisher.submit(prepared(publisher.newest(), parts["image"], id, attributes, vector)))
            return Response()

        with publisher.expecting():
            response = await self._queries.workers.run(request, ticket, work, search=False)
        return made.pop() if made else response
