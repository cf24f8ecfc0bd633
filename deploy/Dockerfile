# From the repository's root: docker build --file deploy/Dockerfile --tag regionmatch .
FROM python:3.11-slim-bookworm AS build
# "parquet,heic" also reads HEIC, with a library under the GPL.
ARG EXTRAS=parquet
WORKDIR /source
COPY . .
RUN python -m venv /opt/regionmatch \
    && /opt/regionmatch/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]"

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --create-home regionmatch \
    && install --directory --owner regionmatch --group regionmatch /cache /store \
    && mkdir /etc/dask
COPY --from=build /opt/regionmatch /opt/regionmatch
COPY --chmod=755 deploy/every.sh /usr/local/bin/every
COPY --chmod=644 deploy/dask.yaml /etc/dask/regionmatch.yaml
ENV PATH=/opt/regionmatch/bin:$PATH \
    REGIONMATCH_CACHE=/cache \
    MPLCONFIGDIR=/cache/matplotlib \
    OMP_NUM_THREADS=1 \
    OPENBLAS_NUM_THREADS=1
USER 10001:10001
CMD ["regionmatch", "--help"]
