"""The shapes of the monitor's answers, for OpenAPI. The tests check the real answers against them."""

from typing import Any, Literal

from pydantic import BaseModel, Field


class HealthJson(BaseModel):
    status: Literal["ok", "empty", "starting", "failed"]


class FailureJson(BaseModel):
    key: str
    reason: str


class FailuresJson(BaseModel):
    edition: str | None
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
    """A field is null where the service does not know it."""

    edition: str | None = Field(description="It changes whenever another version, or another store, is served.")
    store: SummaryJson | None
    problem: str | None = Field(description="Why the store or its records cannot be read.")
    failed_images: int | None
    failures_of: str | None = Field(description="Before the first version, the run that those images failed in.")
    damaged: int | None = Field(description="How many damaged files the last `verify` found and left.")
    runs: list[dict[str, Any]] | None = Field(description="The newest run records, without their curves.")
    runs_current: bool = Field(description="False while the records cannot be read, so that `runs` may be old.")
    indexed: str | None = Field(description="When an index run last ended well.")
    never_indexed: bool = Field(description="Whether it is known that none has.")
    evaluated: str | None = Field(description="The id of the newest finished evaluation.")
    evaluations: list[str] = Field(description="The ids of those that `/api/evaluations` gives.")
    token: bool = Field(description="Whether the service asks for a token.")


class EvaluationsJson(BaseModel):
    evaluations: list[dict[str, Any]]
