"""The shapes of the monitor's answers, for OpenAPI. The tests check the real answers against them."""

from typing import Any, Literal

from pydantic import BaseModel, Field


class HealthJson(BaseModel):
    status: Literal["ok", "empty", "starting", "failed"]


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
