"""A service whose workers all log to one monitor. From this folder:

    uvicorn fastapi_service:app --workers 4

MONITOR_DATABASE is a SQLite file for the workers of one machine, or a postgresql:// URL for any number of hosts.
"""

import math
import os
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Literal

from fastapi import Body, FastAPI

import streameval as se

monitor = se.Monitor(
    se.binary_metrics(), duration="1h", step="1m", label_wait="45m", path=os.getenv("MONITOR_DATABASE", "service.db")
)
log = monitor.buffered()  # its calls neither wait for the database nor raise, so they suit the event loop


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    with monitor, log:  # when the worker stops, the rows that still wait are written
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/predict")
async def predict(amount: Annotated[float, Body(embed=True, ge=0)]) -> dict[str, str | float]:
    id, score = uuid.uuid4().hex, 1 - math.exp(-amount / 100)  # your model goes here
    log.log_predictions(id, score)
    return {"id": id, "score": score}


@app.post("/labels", status_code=204)
def take_labels(labels: dict[str, Literal[0, 1]]) -> None:
    """Labels by id. They are written before the answer, so a sender that gets none can safely send them again."""
    monitor.log_labels(list(labels), list(labels.values()))


@app.get("/report")
def report() -> dict[str, float | None]:
    """The last hour, over all workers. JSON has no NaN, so a metric that is not defined yet is null."""
    return {name: value if math.isfinite(value) else None for name, value in monitor.compute().to_dict().items()}
