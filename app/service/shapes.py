"""The shapes of the answers, for OpenAPI. The tests check the real answers against them."""

from pydantic import BaseModel, Field

ValueJson = str | bool | int | float


class ProblemJson(BaseModel):
    error: str = Field(description="The cause, and what to do.")


class ImageJson(BaseModel):
    key: str
    id: str | None = None
    attributes: dict[str, ValueJson] = Field(description="Dates are ISO text, and absent attributes are left out.")


class HitJson(ImageJson):
    distance: float


class VersionJson(BaseModel):
    version: int
    edition: str = Field(description="Differs for each version, even between two stores with the same number.")


class HitsJson(VersionJson):
    query: str | None = Field(description="The key or palette that was given, or null for an upload.")
    offset: int
    hits: list[HitJson]


class ImagesJson(VersionJson):
    within: str | None
    offset: int
    total: int
    images: list[ImageJson]


class PairJson(BaseModel):
    query_region: int
    stored_region: int
    flow: float = Field(description="The weight that the two regions exchange.")
    cost: float = Field(description="The distance between them.")
    share: float = Field(description="flow × cost. The shares add up to the distance.")
    colour: str = Field(description="What the picture draws the pair in.")


class ExplanationJson(VersionJson):
    query: str | None = Field(description="The key or palette that was given, or null for an upload.")
    key: str
    distance: float
    pairs: list[PairJson]
    extras: dict[str, float] = Field(description="What each extra of the profile adds to the pairs' shares.")
    picture: str | None = None
    notes: list[str] = Field([], description="With a picture: which source is gone or has changed.")
