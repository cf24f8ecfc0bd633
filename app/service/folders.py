"""The route that suggests folders for `within`."""

from pydantic import BaseModel, Field
from starlette.responses import Response

from regionmatch.index.query import folders_matching
from regionmatch.index.search import Collection
from regionmatch.service.parameters import UrlParameters
from regionmatch.service.replies import Json


class FolderParameters(UrlParameters):
    match: str = Field("", description="Some of a folder's path, in any case.")
    limit: int = Field(20, ge=1, le=1000, description="The most folders.")


class FolderJson(BaseModel):
    folder: str
    images: int = Field(description="How many lie in it or below it.")


class FoldersJson(BaseModel):
    version: int
    folders: list[FolderJson]


def folders(collection: Collection, asked: FolderParameters) -> Response:
    """The folders whose path has some text, the likeliest first."""
    found = folders_matching(collection.snapshot, asked.match, asked.limit)
    listed = [{"folder": folder.path, "images": folder.images} for folder in found]
    return Json({"version": collection.version, "folders": listed})
