"""The shapes of the answers, for OpenAPI. The tests hold the real answers to them."""

from typing import Any, Literal

from pydantic import BaseModel, Field


class ProblemJson(BaseModel):
    error: str = Field(description="The cause, and what to do.")


class HealthJson(BaseModel):
    status: Literal["ok", "empty", "starting", "failed"]


class ImageJson(BaseModel):
    key: str
    id: str | None = None


class HitJson(ImageJson):
    distance: float


class HitsJson(BaseModel):
    query: str | None = Field(description="The key or palette that was given, or null for an upload.")
    version: int
    hits: list[HitJson]


class ImagesJson(BaseModel):
    version: int
    total: int
    images: list[ImageJson]


class PairJson(BaseModel):
    query_region: int
    stored_region: int
    flow: float = Field(description="The weight that the two regions exchange.")
    cost: float = Field(description="The distance between them.")
    share: float = Field(description="flow × cost. The shares add up to the distance.")
    colour: str = Field(description="What the picture draws the pair in.")


class ExplanationJson(BaseModel):
    key: str
    distance: float
    version: int
    pairs: list[PairJson]
    extras: dict[str, float] = Field(description="What each extra of the profile adds to the pairs' shares.")
    picture: str | None = None
    notes: list[str] = Field([], description="With a picture: which source is gone or has changed.")


class FailureJson(BaseModel):
    key: str
    reason: str


class FailuresJson(BaseModel):
    total: int
    failed: list[FailureJson]


class SummaryJson(BaseModel):
    version: int
    images: int
    profile: str | None
    bytes: int
    shards: int
    sources: list[str]


class StatusJson(SummaryJson):
    failed: list[FailureJson]
    last_run: dict[str, Any] | None
    problem: str | None = Field(description="Why the store's newest version is not the one served.")


class MonitorJson(HealthJson):
    store: SummaryJson | None
    failed_images: int
    problem: str | None
    runs: list[dict[str, Any]] = Field(description="The newest run records, without their curves.")
    indexed: str | None = Field(description="When an index run last ended well.")
    evaluated: str | None = Field(description="The id of the newest finished evaluation.")
    token: bool = Field(description="Whether the service asks for a token.")


class EvaluationsJson(BaseModel):
    evaluations: list[dict[str, Any]]
